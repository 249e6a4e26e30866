"""`matte=object`: whatever a saliency network finds to be the subject."""

import numpy as np

from ..backends.base import Backend, Model
from ..frame import Frame, Plane
from ..imaging.frames import to_color_frame
from ..models.predictions import predict_matte
from ..models.store import ModelStore
from ..options import Options
from ..refinement.boxes import Box
from ..refinement.grids import stretch_levels
from ..refinement.motion import MotionMeter
from ..refinement.pyramid import Pyramid
from ..refinement.upsampling import MatteUpsampler, Prediction
from .base import InputKind, Matte, MatteInput, MatteSource

_PIXEL_COUNT = 1024 * 1024  # for a network that accepts any size
_MAX_SEGMENTER_SIDE = 512  # a network with a smaller input resolves no soft edges
_PROBABILITY_RANGE = 0.1, 0.5
_CONFIDENCE_RANGE = 0.7, 0.85  # the share of the subject that is saturated


class Source(MatteSource):
    option_names = ("model",)

    def __init__(self, options: Options, models: ModelStore, kind: InputKind) -> None:
        super().__init__(options, models, kind)
        self._motion_meter, self._upsampler = MotionMeter(), MatteUpsampler()

    async def compute_matte(self, request: MatteInput) -> Matte:
        entry = self.models.get_entry(self.options.object_model or "object")
        await entry.get_spec()
        frame, motion = to_color_frame(request.get_host_frame()), None
        if self.kind != "image":
            thumbnail = Pyramid(frame).get_thumbnail()
            async with request.run_in_order("track"):
                motion = self._motion_meter.measure_motion(frame.size, thumbnail)
        prediction = await _predict_object(request.backend, entry.get_model(request.backend), frame)
        predictions, in_order = {Box.whole(frame.size): prediction}, request.run_in_order("smooth")
        return Matte(*await self._upsampler.upsample_predictions(frame, predictions, motion, in_order))


async def _predict_object(backend: Backend, model: Model, frame: Frame) -> Prediction:
    prediction = await predict_matte(backend, model, frame, _PIXEL_COUNT)
    return prediction._replace(alpha=convert_to_alpha(prediction.alpha))


def convert_to_alpha(output: Plane) -> Plane:
    """Intermediate values are probabilities, unless the network resolves soft edges and is confident elsewhere."""
    confidence = 0.0
    if max(output.shape) > _MAX_SEGMENTER_SIDE:
        confidence = int(np.count_nonzero(output > 230)) / max(int(np.count_nonzero(output > 25)), 1)
    # Continuous in `confidence`, so that a video does not flicker.
    black, white = (
        np.interp(confidence, _CONFIDENCE_RANGE, ends) for ends in zip(_PROBABILITY_RANGE, (0, 1), strict=True)
    )
    return stretch_levels(output, float(black), float(white))
