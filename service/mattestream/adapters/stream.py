"""A WebSocket stream's frames, from packet to packet."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ..admission import Reservation
from ..compositing.backgrounds import ImageBackground
from ..compositing.config import CompositeConfig, create_needs_alpha_error
from ..compositing.overlay import Overlay
from ..errors import InvalidOptionError, MissingReferenceError, Problem
from ..frame import Frame, Size
from ..imaging.frames import get_luma
from ..media.codecs import CODECS, raw
from ..media.codecs.base import Decoder, DecoderConfig, EncodedFrame
from ..media.images import MaskReader, UprightImage
from ..media.images.decoded import PixelFormat
from ..media.limits import DecodeLimits
from ..media.mask import Mask
from ..media.video.live import LiveContainer
from ..runtime import MAX_FRAMES_IN_FLIGHT, Runtime
from ..session import FrameAdapter, FrameContext, FrameInput, Session, SessionState
from ..wire import Kind
from .image import choose_pixel_format
from .layers import create_background, create_overlay
from .stream_config import StreamConfig
from .stream_memory import StreamMemory

MAX_CODEC_FRAMES_IN_FLIGHT = 3
# In live mode, the packets of dropped frames wait to be decoded. Past these limits, decoding skips to a key frame.
MAX_SKIPPED_PACKETS, MAX_SKIPPED_SECONDS, MAX_SKIPPED_BYTES = 1000, 2.0, 16 << 20


class Stream:
    """The codecs and the session of one connection."""

    def __init__(self, runtime: Runtime, config: StreamConfig, reservation: Reservation) -> None:
        self._runtime, self.config, self._reservation = runtime, config, reservation
        codec, self.output_codec = CODECS.get(config.codec), CODECS[config.output_name]
        has_codec_state = not codec or codec.is_inter_frame or self.output_codec.is_inter_frame
        self.memory = StreamMemory(reservation, has_codec_state)
        side = runtime.settings.max_stream_side
        self.limits = DecodeLimits("frame", side * side, side, self.memory.set_frame_pixel_count)
        self.mask_limits = DecodeLimits("mask", side * side, side, self.memory.set_mask_pixel_count)
        if config.size:
            DecodeLimits("frame", side * side, side).check_size(*config.size)
        # Codecs with state stay on the host, so that a device fault breaks no chain of packets.
        cpu, decoder_config = runtime.cpu, DecoderConfig(self.limits, config.size)
        self.decoder = cpu.create_decoder(config.codec, decoder_config) if codec and codec.is_inter_frame else None
        self.encoder = cpu.create_encoder(config.output_name) if self.output_codec.is_inter_frame else None
        has_video_mask = config.mask_codec == "h264"
        self.mask_decoder = (
            cpu.create_decoder("h264", DecoderConfig(self.mask_limits, None)) if has_video_mask else None
        )
        self.mask_reader = MaskReader(self.mask_limits)
        self.last_mask: Mask | None = None
        self.is_key_frame_requested = self.must_restart_chain = False
        max_in_flight = MAX_CODEC_FRAMES_IN_FLIGHT if has_codec_state else MAX_FRAMES_IN_FLIGHT
        composite_config = CompositeConfig(config.options, canvas_limits=replace(self.limits, field="canvas_size"))
        self.session = Session(runtime, composite_config, "stream", max_in_flight)
        self.container = None if codec else LiveContainer(self.limits, runtime.settings.max_message_bytes)

    def update_options(self, changes: Mapping[str, object]) -> None:
        config = self.session.state.config.replace_options(changes)
        if config.options.format not in (None, self.config.output_name):
            raise InvalidOptionError("format: a stream keeps its output_codec. Start a new stream to change it.")
        self.session.update_config(config)

    def set_image(self, kind: Kind, data: bytes) -> None:
        """Blocks while it decodes the file, so that a corrupt one leaves the configuration unchanged."""
        self._reservation.reserve(f"{kind.name} file", len(data))
        config = self.session.state.config
        image: Overlay | ImageBackground | None
        if kind == Kind.OVERLAY:
            image = create_overlay(self._runtime, data or None, self._reservation)
            config = replace(config, overlay=image)
        else:
            image = create_background(self._runtime, data, self._reservation)
            config = config.replace_background(image)
        if image:
            image.validate(self._runtime.cpu)
        self.session.update_config(config)

    def create_request(self, data: bytes, mask: bytes, decoded: Frame | Problem | None = None) -> "FrameRequest":
        force_key, self.is_key_frame_requested = self.is_key_frame_requested, False
        return FrameRequest(self, self.session.state, [data], [mask] if mask else [], force_key, decoded)

    def submit_request(self, request: "FrameRequest") -> Future[EncodedFrame]:
        return self.session.submit_frame(request, state=request.state)

    def close(self) -> None:
        self.session.close(wait=False, cancel=True)
        if self.container:
            self.container.close()


@dataclass
class FrameRequest(FrameAdapter[EncodedFrame]):
    """One frame as it arrived, with the session's state at that time."""

    stream: Stream
    state: SessionState
    packets: list[bytes]  # its own is the last; any before it belong to dropped frames
    masks: list[bytes]
    force_key: bool
    decoded: Frame | Problem | None = None  # from a container, in place of packets
    after_gap: bool = False
    arrival_time: float = field(default_factory=time.monotonic)
    # The outputs of decoders with state, which cannot be run again after a device fault.
    _image: UprightImage | None = None
    _mask: tuple[Mask | None] | None = None

    def supersede(self, dropped: "FrameRequest") -> None:
        """Take over whatever later frames still need from a dropped one."""
        stream = self.stream
        self.force_key |= dropped.force_key
        self.after_gap = dropped.after_gap
        if not stream.mask_decoder:
            self.masks = self.masks or dropped.masks
        packets, masks = dropped.packets if stream.decoder else [], dropped.masks if stream.mask_decoder else []
        if not (skipped := packets + masks):
            return
        if (
            len(skipped) > MAX_SKIPPED_PACKETS
            or self.arrival_time - dropped.arrival_time > MAX_SKIPPED_SECONDS
            or sum(map(len, skipped)) > MAX_SKIPPED_BYTES
        ):
            self.after_gap = True
        else:
            self.packets, self.masks, self.arrival_time = (
                packets + self.packets,
                masks + self.masks,
                dropped.arrival_time,
            )

    async def read_frame(self, context: FrameContext) -> FrameInput:
        stream, target = self.stream, self.stream.output_codec.target
        try:
            frame, orientation = await self._decode_frame(context)
        except Problem:
            with suppress(Problem):  # later frames may depend on this one's mask
                await self._decode_mask(context, stream.config.size)
            raise
        mask = await self._decode_mask(context, frame.size)
        if context.config.is_transparent and not target.supports_alpha:
            with_alpha = (name for name, codec in CODECS.items() if codec.target.supports_alpha)
            raise create_needs_alpha_error("output_codec", stream.config.output_name, with_alpha)
        if context.config.options.canvas_size and stream.output_codec.needs_size:
            raise InvalidOptionError(
                f"canvas_size: {stream.config.output_name} frames do not declare their size, so they keep the input's. "
                "Use scale and position, or another output_codec."
            )
        return FrameInput(frame, mask.fit_to_frame(frame.size, orientation) if mask else None, target.get_space(frame))

    async def write_frame(self, result: Frame, context: FrameContext) -> EncodedFrame:
        stream, quality = self.stream, context.config.options.quality
        if not stream.encoder:
            return context.backend.create_encoder(stream.config.output_name).encode(result, quality, True)
        result = context.backend.download_frame(result)
        async with context.run_in_order("encode"):
            force_key, stream.must_restart_chain = self.force_key or stream.must_restart_chain, False
            return stream.encoder.encode(result, quality, force_key)

    async def handle_failure(self, problem: Problem, context: FrameContext) -> None:
        """The next result must be a key frame if this one was to be, or if the input's chain is broken."""
        if self.stream.encoder and (self.force_key or isinstance(problem, MissingReferenceError)):
            async with context.run_in_order("encode"):
                self.stream.must_restart_chain = True

    async def _decode_frame(self, context: FrameContext) -> UprightImage:
        stream = self.stream
        if isinstance(self.decoded, Problem):
            raise self.decoded
        if self.decoded:
            return UprightImage(self.decoded, 1)
        pixel_format = choose_pixel_format(context.config.options, stream.output_codec.target, bool(self.masks))
        if not stream.decoder:
            decoder = context.backend.create_decoder(
                stream.config.codec, DecoderConfig(stream.limits, stream.config.size)
            )
            return decoder.decode(self.packets[-1], pixel_format, False)
        if not self._image:
            async with context.run_in_order("decode"):
                self._image = _decode_packets(stream.decoder, self.packets, pixel_format, self.after_gap)
        return self._image

    async def _decode_mask(self, context: FrameContext, size: Size | None) -> Mask | None:
        if self._mask:
            return self._mask[0]
        stream, mask, decoded = self.stream, None, None
        if self.masks and stream.config.mask_codec == "gray":
            mask = Mask(raw.split_planes(self.masks[-1], "gray", size, stream.mask_limits)[0]) if size else None
        elif self.masks and not stream.mask_decoder:
            decoded = stream.mask_reader.decode_file(self.masks[-1])
        async with context.run_in_order("mask"):
            if decoded:
                mask = stream.mask_reader.resolve_scale(decoded)
            elif self.masks and stream.mask_decoder:
                mask = Mask(get_luma(_decode_packets(stream.mask_decoder, self.masks, "gray", self.after_gap).frame))
            stream.last_mask = mask or stream.last_mask
            self._mask = (stream.last_mask,)
            return stream.last_mask


def _decode_packets(decoder: Decoder, packets: list[bytes], pixel_format: PixelFormat, after_gap: bool) -> UprightImage:
    for packet in packets[:-1]:
        with suppress(Problem):
            decoder.decode(packet, pixel_format, after_gap)
        after_gap = False
    return decoder.decode(packets[-1], pixel_format, after_gap)
