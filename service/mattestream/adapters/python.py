"""Sessions for Python callers. Each result has the type of its input."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .. import session
from ..admission import Reservation
from ..backends.base import Backend
from ..compositing.config import CompositeConfig
from ..errors import InvalidInputError, InvalidOptionError, UnavailableError
from ..frame import GRAY, RGB, ColorSpace, Frame
from ..imaging.frames import pack_frame
from ..matting.base import InputKind
from ..media.images import MaskReader, UprightImage
from ..media.images.decoded import DecodedImage
from ..options import Options, OptionValues, parse_model
from ..runtime import Runtime
from ..session import MAX_WAITING_FRAMES, FrameAdapter, FrameContext, FrameInput
from .image import EncodedImage, FileAdapter, read_mask
from .layers import create_background, create_canvas_limits, create_overlay
from .values import ImageSource, is_tensor, read_image_source

Result = bytes | NDArray[np.uint8] | Image.Image
_UNCHANGED: Any = object()


class Session(session.Session):
    """Frames of one video or camera. `Engine.open_session` creates it; use it with `with`."""

    def __init__(
        self,
        runtime: Runtime,
        kind: InputKind,
        background: ImageSource | None,
        overlay: ImageSource | None,
        options: OptionValues,
    ) -> None:
        self.runtime, self._reservation = runtime, Reservation.create_unlimited()
        self._mask_reader = MaskReader(runtime.create_image_limits("mask", self._reservation))
        background_layer = create_background(runtime, self._read_layer("background", background), self._reservation)
        overlay_layer = create_overlay(runtime, self._read_layer("overlay", overlay), self._reservation)
        limits = create_canvas_limits(runtime, self._reservation)
        config = CompositeConfig(parse_model(Options, options), background_layer, overlay_layer, canvas_limits=limits)
        super().__init__(runtime, config, kind)

    def process_frame(
        self, frame: ImageSource | tuple[ImageSource, ImageSource | None], mask: ImageSource | None = None
    ) -> Any:
        """An array gives an array, a PIL image a PIL image, and a file encoded bytes."""
        return _unwrap_result(self._submit_value(*(frame if isinstance(frame, tuple) else (frame, mask))).result())

    def process_frames(self, frames: Iterable[ImageSource | tuple[ImageSource, ImageSource | None]]) -> Iterator[Any]:
        """Yield the result of each frame or (frame, mask), in order. Several frames are in flight at once."""
        futures: deque[Future[Any]] = deque()
        try:
            for item in frames:
                futures.append(self._submit_value(*(item if isinstance(item, tuple) else (item, None))))
                while futures and (futures[0].done() or len(futures) >= self.max_in_flight + MAX_WAITING_FRAMES):
                    yield _unwrap_result(futures.popleft().result())
            while futures:
                yield _unwrap_result(futures.popleft().result())
        finally:
            for future in futures:
                future.cancel()

    def update_options(
        self,
        *,
        background: ImageSource | None = _UNCHANGED,
        overlay: ImageSource | None = _UNCHANGED,
        **options: Unpack[OptionValues],
    ) -> None:
        """Applies from the next frame, and None resets a value. After an error, nothing has changed."""
        runtime, config = self.runtime, self.state.config.replace_options(options)
        if background is not _UNCHANGED:
            image = create_background(runtime, self._read_layer("background", background), self._reservation)
            if image:
                CompositeConfig(parse_model(Options, options), image)  # rejects a color or blur in the same call
                image.validate(runtime.cpu)
            config = config.replace_background(image)
        if overlay is not _UNCHANGED:
            config = replace(
                config, overlay=create_overlay(runtime, self._read_layer("overlay", overlay), self._reservation)
            )
            if config.overlay:
                config.overlay.validate(runtime.cpu)
        self.update_config(config)

    def _submit_value(self, source: ImageSource, mask_source: ImageSource | None) -> Future[Any]:
        settings = self.runtime.settings
        if is_tensor(source):
            return self.submit_frame(self._create_tensor_adapter(source, mask_source))
        copy = self._kind != "image"  # the caller of `composite_image` waits, and no state outlives the call
        image = read_image_source("image", source, settings, copy=copy)
        mask = None if mask_source is None else read_image_source("mask", mask_source, settings, "gray", copy)
        if isinstance(image, bytes):
            return self.submit_frame(FileAdapter(self.runtime, self._reservation, image, mask, self._mask_reader))
        return self.submit_frame(_PixelAdapter(image, mask, self._mask_reader, isinstance(source, Image.Image)))

    def _create_tensor_adapter(self, tensor: Any, mask_source: ImageSource | None) -> "_TensorAdapter":
        backend = self.backend
        frame = backend.import_tensor(tensor)
        if mask_source is None or not is_tensor(mask_source):
            mask = (
                None if mask_source is None else read_image_source("mask", mask_source, self.runtime.settings, "gray")
            )
            return _TensorAdapter(backend, tensor, frame, mask, self._mask_reader)
        mask_frame = backend.import_tensor(mask_source)
        if (mask_frame.size, mask_frame.space) != (frame.size, GRAY):
            raise InvalidInputError(f"mask: a tensor must have shape {frame.size[::-1]}, as the image has.")
        return _TensorAdapter(backend, tensor, frame, mask_frame, self._mask_reader)

    def _read_layer(self, field: str, source: ImageSource | None) -> bytes | Frame | None:
        image = None if source is None else read_image_source(field, source, self.runtime.settings)
        return image.to_upright_frame() if isinstance(image, DecodedImage) else image


@dataclass
class _PixelAdapter(FrameAdapter[Result]):
    image: DecodedImage
    mask: bytes | DecodedImage | None
    mask_reader: MaskReader
    is_pil_image: bool

    async def read_frame(self, context: FrameContext) -> FrameInput:
        _reject_format(context)
        frame = self.image.to_upright_frame()
        mask = await read_mask(self.mask_reader, self.mask, UprightImage(frame, self.image.orientation), context)
        return FrameInput(frame, mask, ColorSpace("rgb", profile=frame.space.profile))

    async def write_frame(self, result: Frame, context: FrameContext) -> Result:
        # A view of pinned memory is copied, so that a caller who keeps results does not exhaust it.
        pixels = np.require(pack_frame(context.backend.download_frame(result)), requirements=["C", "W", "O"])
        if not self.is_pil_image:
            return pixels
        image = Image.fromarray(pixels)
        image.info.update(
            (key, value) for key, value in (("icc_profile", result.space.profile), ("dpi", result.dpi)) if value
        )
        return image


@dataclass
class _TensorAdapter(FrameAdapter[Any]):
    backend: Backend
    tensor: Any
    frame: Frame
    mask: Frame | bytes | DecodedImage | None
    mask_reader: MaskReader

    async def read_frame(self, context: FrameContext) -> FrameInput:
        _reject_format(context)
        if context.backend is not self.backend:
            raise UnavailableError(f"{self.backend.name}, which held this tensor, has faulted.")
        if isinstance(self.mask, Frame):
            return FrameInput(self.frame, self.mask.planes[0], RGB)
        return FrameInput(
            self.frame, await read_mask(self.mask_reader, self.mask, UprightImage(self.frame, 1), context), RGB
        )

    async def write_frame(self, result: Frame, context: FrameContext) -> Any:
        return context.backend.export_tensor(result, self.tensor)


def _reject_format(context: FrameContext) -> None:
    if context.config.options.format:
        raise InvalidOptionError("format: pixels give pixels, not a file. Leave it out, or pass a path or bytes.")


def _unwrap_result(result: EncodedImage | Result) -> Result:
    return result.data if isinstance(result, EncodedImage) else result
