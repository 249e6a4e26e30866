"""Opens any container that FFmpeg reads, without access to other files or URLs."""

import errno
import io
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from ...errors import CorruptInputError, Problem, TooLargeError, UnsupportedFormatError
from ..ffmpeg import pad_pixel_limit
from ..limits import DecodeLimits

MAX_TRACK_COUNT = 64  # probing opens a decoder for each track
# For probing and counting packets without allocating a decoder.
NO_DECODERS = {"codec_whitelist": "none", "probesize": "500000"}

# A known signature selects the demuxer, so that a corrupt file is reported as corrupt and a stream starts at once.
_DEMUXERS = {"mp4": "mov", "mov": "mov", "webm": "matroska", "mkv": "matroska", "avi": "avi", "ts": "mpegts"}
_REFERENCING_DEMUXERS = ("hls", "dash", "concat", "imf", "sdp", "vobsub")
_TEXT_AND_IMAGE_DEMUXERS = ("tty", "bin", "xbin", "adf", "idf", "ico", "image2pipe", "jpeg_mpf")
_MIN_PROBE_SCORE = 25  # AVPROBE_SCORE_RETRY: FFmpeg treats a lower score as a guess


class CancellableFile:
    """A file that ends once `check_cancelled` raises. It has no name, so FFmpeg cannot choose a demuxer by suffix."""

    def __init__(self, file: BinaryIO, check_cancelled: Callable[[], None] = lambda: None) -> None:
        self._file, self._check_cancelled = file, check_cancelled
        self.tell = file.tell
        self.reached_eof = False

    def read(self, size: int = -1) -> bytes:
        try:
            self._check_cancelled()
        except Exception:  # PyAV would print it; the caller's next check raises it again
            return b""
        data = self._file.read(size)
        self.reached_eof |= len(data) < size
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):  # a demuxer may try an invalid offset and continue
            return -1


@cache
def _get_allowed_demuxers() -> str:
    formats = (av.ContainerFormat(name).input for name in av.formats_available if not name.endswith("_pipe"))
    names = {demuxer.name for demuxer in formats if demuxer and not demuxer.no_file}
    return ",".join(names.difference(_REFERENCING_DEMUXERS, _TEXT_AND_IMAGE_DEMUXERS))


def open_container(
    file: Any, name: str | None, limits: DecodeLimits, options: Mapping[str, str] = {}
) -> InputContainer:
    """`file` has `read`. `name` is its sniffed format, or None to let FFmpeg probe it."""
    demuxer = "gif" if name == "gif" else _DEMUXERS.get(name or "")
    unsupported = UnsupportedFormatError(f"{limits.field}: the file is not a self-contained video that FFmpeg reads.")
    if name and not demuxer and name not in ("png", "webp"):
        raise unsupported
    decoder_options = {"max_pixels": str(pad_pixel_limit(limits.max_pixels))}
    if demuxer == "mov":  # the index makes it unnecessary to decode frames while probing
        decoder_options["skip_frame"] = "all"
    container_options = {
        "protocol_whitelist": "none",  # also blocks MOV data references, and any demuxer that a later FFmpeg adds
        "format_whitelist": _get_allowed_demuxers(),
        "max_streams": str(MAX_TRACK_COUNT),
        **options,
    }
    # FFmpeg's probe takes an animated PNG for a single image if a large chunk, such as a profile, comes first.
    forced_demuxer = "apng" if name == "png" else demuxer
    try:
        container: InputContainer = av.open(file, "r", forced_demuxer, decoder_options, container_options)
    except av.error.MemoryError as error:
        raise TooLargeError(
            f"{limits.field}: the header exceeds the limit of {MAX_TRACK_COUNT} tracks, or is too large to allocate."
        ) from error
    except (av.FFmpegError, OSError, ValueError, OverflowError) as error:
        raise (to_input_error(limits, error) if demuxer else unsupported) from error
    if not forced_demuxer and container.probe_score < _MIN_PROBE_SCORE:
        container.close()
        raise unsupported
    return container


def is_recognized(head: bytes) -> bool:
    """Whether FFmpeg's probe matches a format. No demuxer runs: the empty whitelist rejects a match with EINVAL."""
    try:
        av.open(io.BytesIO(head), "r", container_options={"format_whitelist": "none"}).close()
    except av.FFmpegError as error:
        return error.errno == errno.EINVAL
    return True


def check_declared_limits(file: Any, name: str | None, limits: DecodeLimits) -> None:
    """FFmpeg reports an exceeded max_pixels or max_streams as invalid data. This reopens `file` to distinguish them."""
    file.seek(0)
    with open_container(file, name, limits, {**NO_DECODERS, "max_streams": "10000"}) as container:
        if len(container.streams) > MAX_TRACK_COUNT:
            raise TooLargeError(f"{limits.field}: the file exceeds the limit of {MAX_TRACK_COUNT} tracks.")
        check_frame_size(container, limits)


def check_frame_size(container: InputContainer, limits: DecodeLimits) -> None:
    if context := find_video_stream(container, limits).cctx:
        limits.check_size(context.width, context.height)


def find_video_stream(container: InputContainer, limits: DecodeLimits) -> av.VideoStream:
    """The first video track that is not cover art or a thumbnail."""
    for stream in container.streams.video:
        if not stream.disposition & (Disposition.attached_pic | Disposition.timed_thumbnails):
            return stream
    raise UnsupportedFormatError(f"{limits.field}: the file has no video track.")


def get_codec_name(stream: av.stream.Stream) -> str:
    return stream.cctx.codec.canonical_name if stream.cctx else "unknown"


def get_tag(metadata: Mapping[str, str], name: str) -> str | None:
    """Matroska writes tag names in upper case."""
    return metadata.get(name) or metadata.get(name.upper())


def to_fraction(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(0)


def to_input_error(limits: DecodeLimits, cause: Exception | None = None, seconds: float = 0) -> Problem:
    """The error for a demuxer or decoder failure, `seconds` into the input."""
    if isinstance(cause, av.error.PatchWelcomeError | av.error.NotImplementedError | av.error.DecoderNotFoundError):
        return UnsupportedFormatError(f"{limits.field}: the video uses a feature that FFmpeg does not implement.")
    position = f" after {seconds:.2f} s" if seconds else ""
    return CorruptInputError(f"{limits.field}: the video is truncated or corrupt{position}. Send the complete file.")
