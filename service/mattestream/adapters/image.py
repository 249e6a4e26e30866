"""One image: from file to file."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

from ..admission import Reservation
from ..compositing.config import CompositeConfig, create_needs_alpha_error
from ..errors import InvalidOptionError
from ..frame import Frame, Plane
from ..media.codecs.base import DecoderConfig
from ..media.images import MaskReader, UprightImage, get_image_format, get_nearest_output_format
from ..media.images.decoded import DecodedImage, PixelFormat
from ..media.target import IMAGE_TARGETS, RGBA_FILE, Target
from ..options import Options
from ..runtime import Runtime
from ..session import FrameAdapter, FrameContext, FrameInput, Session
from .layers import create_background, create_canvas_limits, create_overlay

# The image, its matte, the fitted background, the result and the encoder's copies.
_BYTES_PER_PIXEL = 24


class EncodedImage(NamedTuple):
    data: bytes
    format: str
    stage_seconds: Mapping[str, float]


def submit_image(
    runtime: Runtime, files: Mapping[str, bytes], options: Options, reservation: Reservation
) -> Future[EncodedImage]:
    """`files` has `image`, and may have `mask`, `background` and `overlay`."""
    background = create_background(runtime, files.get("background"), reservation)
    overlay = create_overlay(runtime, files.get("overlay"), reservation)
    config = CompositeConfig(options, background, overlay, canvas_limits=create_canvas_limits(runtime, reservation))
    session, mask_reader = (
        Session(runtime, config, "image"),
        MaskReader(runtime.create_image_limits("mask", reservation)),
    )
    future = session.submit_frame(FileAdapter(runtime, reservation, files["image"], files.get("mask"), mask_reader))
    session.close(wait=False)
    return future


@dataclass
class FileAdapter(FrameAdapter[EncodedImage]):
    runtime: Runtime
    reservation: Reservation
    data: bytes
    mask: bytes | DecodedImage | None
    mask_reader: MaskReader
    _output_format: str = ""

    async def read_frame(self, context: FrameContext) -> FrameInput:
        input_format = get_image_format(self.data, "image")
        self._output_format = _choose_output_format(input_format, context.config)
        target = IMAGE_TARGETS[self._output_format]
        limits = self.runtime.create_image_limits("image", self.reservation, _BYTES_PER_PIXEL)
        pixel_format = choose_pixel_format(context.config.options, target, self.mask is not None)
        image = context.backend.create_decoder(input_format, DecoderConfig(limits, None)).decode(
            self.data, pixel_format, False
        )
        mask = await read_mask(self.mask_reader, self.mask, image, context)
        # Subsampled chroma would restrict the subject's box to even pixels.
        space = (RGBA_FILE if context.config.options.has_layout else target).get_space(image.frame)
        return FrameInput(image.frame, mask, space)

    async def write_frame(self, result: Frame, context: FrameContext) -> EncodedImage:
        encoded = context.backend.create_encoder(self._output_format).encode(
            result, context.config.options.quality, True
        )
        return EncodedImage(encoded.data, self._output_format, context.stopwatch.seconds)


async def read_mask(
    reader: MaskReader, source: bytes | DecodedImage | None, image: UprightImage, context: FrameContext
) -> Plane | None:
    if source is None:
        return None
    decoded = reader.decode_file(source) if isinstance(source, bytes) else reader.convert_image(source)
    async with context.run_in_order("mask"):
        mask = reader.resolve_scale(decoded)
    return mask.fit_to_frame(image.frame.size, image.orientation)


def choose_pixel_format(options: Options, target: Target, has_mask: bool) -> PixelFormat:
    """What to request from a frame's decoder."""
    if has_mask and options.matte in ("auto", "mask"):
        return "gray" if options.result == "matte" else target.pixel_format
    return "yuv" if target.pixel_format == "either" else target.pixel_format  # edge refinement needs smooth chroma


def _choose_output_format(input_format: str, config: CompositeConfig) -> str:
    requested = config.options.format
    name = requested or get_nearest_output_format(input_format)
    if name not in IMAGE_TARGETS:
        raise InvalidOptionError(f"format: {name} is for videos. For an image use {', '.join(IMAGE_TARGETS)}.")
    if not config.is_transparent or IMAGE_TARGETS[name].supports_alpha:
        return name
    if requested:
        raise create_needs_alpha_error(
            "format", name, (key for key, each in IMAGE_TARGETS.items() if each.supports_alpha)
        )
    return "png"
