"""Conversion between `av.VideoFrame` and `Frame`."""

import threading
from functools import cache
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from mattestream_kernels.cpu.cores import count_usable_cores

from ..frame import GRAY, JPEG, ColorSpace, Frame, Matrix, Plane, Size
from ..imaging import tonemap
from ..imaging.color import change_range, get_untagged_space
from ..imaging.frames import pack_frame, unpack_frame
from ..imaging.planes import pad_to_even

# ITU-T H.273 codes
MATRICES: dict[int, Matrix] = {1: "bt709", 5: "bt601", 6: "bt601"}
_MATRIX_CODES = {"bt709": 1, "bt601": 6}
_BT709, _UNTAGGED = 1, (0, 2)

_PIXELS_PER_THREAD = 1_000_000
_PRECISE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.reformatter = VideoReformatter()


_per_thread = _PerThread()
_get_core_count = cache(count_usable_cores)  # counting them reads files


def create_packet(data: bytes) -> "av.Packet[Any]":
    """A copy with the padding that decoders read into."""
    packet = av.Packet(len(data))
    packet.update(data)
    return packet


def pad_pixel_limit(pixels: int) -> int:
    """A decoder's `max_pixels` counts whole blocks, so it needs a margin above `pixels`."""
    return min(pixels + pixels // 8 + (1 << 16), 2**31 - 1)


def get_thread_count(size: Size) -> int:
    """The number of threads that a codec can use on one frame."""
    return min(1 + size[0] * size[1] // _PIXELS_PER_THREAD, _get_core_count())


def get_av_planes(av_frame: av.VideoFrame) -> list[Plane]:
    """Views of a planar 8-bit frame."""
    return [
        np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in av_frame.planes
    ]


def has_alpha(av_frame: av.VideoFrame) -> bool:
    return _format_has_alpha(av_frame.format.name)


@cache
def _format_has_alpha(name: str) -> bool:
    pixel_format = av.VideoFormat(name)
    return pixel_format.has_palette or any(component.is_alpha for component in pixel_format.components)


def get_orientation(av_frame: av.VideoFrame) -> int:
    """The display matrix as an EXIF orientation, mirroring included."""
    matrix = av_frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    corner = np.frombuffer(memoryview(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.rint(corner / max(np.abs(corner).max(), 1)).astype(int).tolist()
    return _ORIENTATIONS.get((a, b, c, d), 1)


def from_av_frame(av_frame: av.VideoFrame, *, prefer_rgb: bool = False) -> Frame:
    """Ordinary 4:2:0 video stays in the decoder's own memory. Anything else is converted once."""
    name = av_frame.format.name
    is_gray = name.startswith(("gray", "ya"))
    is_rgb = av_frame.format.is_rgb or av_frame.format.has_palette
    if av_frame.color_range == ColorRange.UNSPECIFIED:
        full_range = is_gray or name.startswith("yuvj")
    else:
        full_range = av_frame.color_range == ColorRange.JPEG
    untagged = av_frame.colorspace in _UNTAGGED
    matrix = (
        get_untagged_space(av_frame.width, av_frame.height).matrix if untagged else MATRICES.get(av_frame.colorspace)
    )
    alpha = has_alpha(av_frame)

    def convert_to(pixel_format: str) -> av.VideoFrame:
        source_range = ColorRange.JPEG if full_range or is_rgb else ColorRange.MPEG
        source_matrix = _MATRIX_CODES[matrix] if matrix and not is_rgb else None
        keeps_range = pixel_format.startswith(("yuv", "gray"))
        return _per_thread.reformatter.reformat(
            av_frame,
            format=pixel_format,
            src_colorspace=source_matrix,
            dst_colorspace=source_matrix if keeps_range else None,
            src_color_range=source_range,
            dst_color_range=source_range if keeps_range else ColorRange.JPEG,
            # With 16-bit output, that flag gives wrong colors.
            interpolation=_PRECISE if pixel_format.endswith("le") else _PRECISE | Interpolation.FULL_CHR_H_INT,
            threads=1,
        )

    if is_gray and not alpha:
        return _to_gray_frame(av_frame if name == "gray" else convert_to("gray16le"), full_range)
    if tonemap.needs_mapping(av_frame.color_primaries, av_frame.color_trc):
        samples: Any = convert_to("rgba64le" if alpha else "rgb48le").to_ndarray()
        rgb = tonemap.to_sdr(samples[..., :3], av_frame.color_primaries, av_frame.color_trc)
        return Frame((rgb,), alpha=(samples[..., 3] >> 8).astype(np.uint8) if alpha else None)
    is_420 = name in ("yuv420p", "yuvj420p", "yuva420p")
    if matrix is None or is_rgb or is_gray or (prefer_rgb and not is_420):
        packed: Any = convert_to("rgba" if alpha else "rgb24").to_ndarray()
        return unpack_frame(packed)
    planes = get_av_planes(av_frame if is_420 else convert_to("yuva420p" if alpha else "yuv420p"))
    return Frame(tuple(planes[:3]), ColorSpace(matrix, full_range), planes[3] if alpha else None)


def _to_gray_frame(av_frame: av.VideoFrame, full_range: bool) -> Frame:
    """swscale treats all gray as full range, so the range is changed here."""
    plane: Any = av_frame.to_ndarray()
    if plane.itemsize > 1:
        plane = cv2.convertScaleAbs(plane, alpha=1 / 257 if full_range else 1 / 256)
    return Frame((change_range(plane, ColorSpace("bt601", full_range), JPEG),), GRAY)


def to_av_frame(frame: Frame) -> av.VideoFrame:
    """A copy of a YUV frame for an encoder. It repeats its last row or column to make both sides even."""
    planes = [pad_to_even(frame.planes[0]), *frame.planes[1:]]
    if frame.alpha is not None:
        planes.append(pad_to_even(frame.alpha))
    av_frame = av.VideoFrame(planes[0].shape[1], planes[0].shape[0], "yuv420p" if frame.alpha is None else "yuva420p")
    for target, plane in zip(get_av_planes(av_frame), planes, strict=True):
        target[...] = plane
    set_color_tags(av_frame, frame.space)
    return av_frame


def convert_rgb_frame(frame: Frame, pixel_format: str, space: ColorSpace) -> av.VideoFrame:
    """An RGB frame in any YUV `pixel_format`, for an encoder."""
    source = av.VideoFrame.from_ndarray(pack_frame(frame), "rgb24" if frame.alpha is None else "rgba")
    av_frame = _per_thread.reformatter.reformat(
        source,
        format=pixel_format,
        dst_colorspace=_MATRIX_CODES[space.matrix],
        src_color_range=ColorRange.JPEG,
        dst_color_range=ColorRange.JPEG if space.full_range else ColorRange.MPEG,
        threads=1,
    )
    set_color_tags(av_frame, space)
    return av_frame


def set_color_tags(target: av.VideoFrame | av.VideoCodecContext, space: ColorSpace) -> None:
    target.colorspace = _MATRIX_CODES[space.matrix]
    target.color_range = ColorRange.JPEG if space.full_range else ColorRange.MPEG
    target.color_primaries = target.color_trc = _BT709
