"""`matte=person`. The model's output, the kind of input and the device select the strategy."""

from functools import partial
from typing import Protocol

from ...backends.base import Backend, Model
from ...frame import RGB, Frame
from ...imaging.frames import to_color_frame
from ...models.inference import RecurrentState, submit_prediction
from ...models.store import ModelStore
from ...options import Options
from ...refinement.boxes import Box
from ...refinement.motion import Motion, MotionMeter
from ...refinement.pyramid import Pyramid
from ...refinement.upsampling import MatteUpsampler, Prediction
from ...scheduler import wait_for_future
from ..base import InputKind, Matte, MatteInput, MatteSource
from .correction import CorrectedTracker
from .detections import Detection
from .ensemble import Ensemble
from .fusion import predict_with_detection, predict_without_detector
from .recurrent import WHOLE_FRAME_PIXEL_COUNT
from .recurrent_tracking import RecurrentTracker
from .tracking import PersonTracker

_CROPPED_PIXEL_COUNT = 70_000


class _Tracker(Protocol):
    def track_people(self, pyramid: Pyramid, motion: Motion) -> list[Detection]: ...


class Source(MatteSource):
    option_names = ("model",)

    def __init__(self, options: Options, models: ModelStore, kind: InputKind) -> None:
        super().__init__(options, models, kind)
        self._motion_meter, self._upsampler, self._state = MotionMeter(), MatteUpsampler(), RecurrentState()
        self._tracker: _Tracker | None = None
        self._tracker_models: tuple[Model | None, ...] = ()

    async def compute_matte(self, request: MatteInput) -> Matte:
        backend, is_image = request.backend, self.kind == "image"
        is_on_device = backend.runs_recurrent_model
        name = self.options.model or ("fast" if self.kind == "stream" and not is_on_device else "best")
        entry = self.models.get_entry(name, is_image)
        output = (await entry.get_spec()).output
        if output == "probability":
            corrector = None
            if name == "fast" and not is_image:
                corrector = await self.models.get_auxiliary_model(name, "rvm", backend.host, wait=self.kind == "video")
            return await self._compute_on_crops(request, entry.get_model(backend.host), corrector)
        if output == "coefficients":
            if is_on_device:
                return await self._compute_on_device(request, entry.get_model(backend))
            return await self._compute_on_crops(request, None, entry.get_model(backend.host))

        model, detector = entry.get_model(backend), await self._get_detector(backend.host)
        get_model = partial(self.models.get_auxiliary_model, name, backend=backend)
        if is_image and detector and (recurrent_model := await get_model("rvm")):
            pyramid = Pyramid(to_color_frame(request.get_host_frame()))
            ensemble = Ensemble(backend, detector, model, recurrent_model, partial(get_model, "u2netp"))
            return await self._upsample_predictions(
                request, pyramid.frame, await ensemble.predict_people(pyramid), None
            )
        return await self._compute_on_crops(request, detector, None, model)

    async def _compute_on_device(self, request: MatteInput, model: Model) -> Matte:
        """On the whole frame, so that the input size is fixed and nothing is copied to the host."""
        backend, frame = request.backend, request.frame
        size = model.spec.get_input_size(frame.size, min(frame.size[0] * frame.size[1], WHOLE_FRAME_PIXEL_COUNT))
        model_input = backend.convert_frame(frame, RGB, size)
        async with request.run_in_order("predict"):
            coefficients = submit_prediction(backend, model, model_input, self._state)
        subject = backend.upsample_matte(frame, await wait_for_future(coefficients))
        assert subject.alpha is not None
        return Matte(subject.alpha, subject)

    async def _compute_on_crops(
        self,
        request: MatteInput,
        detector: Model | None,
        recurrent_model: Model | None,
        matting_model: Model | None = None,
    ) -> Matte:
        """`detector` and `recurrent_model` track the people on the CPU. `matting_model` then predicts true alpha."""
        pyramid = Pyramid(frame := to_color_frame(request.get_host_frame()))
        thumbnail = pyramid.get_thumbnail()
        async with request.run_in_order("track"):
            motion = self._motion_meter.measure_motion(frame.size, thumbnail)
            if not motion.frames_since_cut or self._tracker_models != (detector, recurrent_model):
                self._tracker = _create_tracker(detector, recurrent_model, pyramid, motion)
                self._tracker_models = detector, recurrent_model
            detections = self._tracker.track_people(pyramid, motion) if self._tracker else []

        predictions = {detection.crop: detection.prediction for detection in detections}
        if matting_model:
            for each in detections:
                predictions[each.crop] = await predict_with_detection(request.backend, matting_model, frame, each)
            if not detector:
                predictions[Box.whole(frame.size)] = await predict_without_detector(
                    request.backend, matting_model, frame
                )
        return await self._upsample_predictions(request, frame, predictions, None if self.kind == "image" else motion)

    async def _upsample_predictions(
        self, request: MatteInput, frame: Frame, predictions: dict[Box, Prediction], motion: Motion | None
    ) -> Matte:
        return Matte(
            *await self._upsampler.upsample_predictions(frame, predictions, motion, request.run_in_order("smooth"))
        )

    async def _get_detector(self, cpu: Backend) -> Model | None:
        """The fast model, if it is a segmenter. It finds the people for the slower one."""
        entry = self.models.get_entry("fast")
        if self.models.has_detector and (await entry.get_spec()).output == "probability":
            return entry.get_model(cpu)
        return None


def _create_tracker(
    detector: Model | None, recurrent_model: Model | None, pyramid: Pyramid, motion: Motion
) -> _Tracker | None:
    if detector and recurrent_model:
        return CorrectedTracker(detector, recurrent_model, pyramid, motion)
    if recurrent_model:
        return RecurrentTracker(recurrent_model, _CROPPED_PIXEL_COUNT, pyramid, motion, WHOLE_FRAME_PIXEL_COUNT)
    return PersonTracker(detector) if detector else None
