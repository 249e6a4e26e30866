"""HEIC and AVIF: orientation, tiles, bit depth, color and truncation."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from mattestream.errors import CorruptInputError, TooLargeError
from mattestream.frame import RGB
from mattestream.imaging.frames import convert_frame
from mattestream.media.images import decode_image
from mattestream.media.limits import DecodeLimits
from tests.images import encode, max_difference, psnr
from tests.media.test_images import with_orientation

pillow_heif.register_heif_opener()
LIMITS = DecodeLimits("image", 10**7)


def create_gradient(width=200, height=136):
    """Changes under any rotation, flip or swap of tiles."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([30 + x * 190 // width, 30 + y * 190 // height, 60 + (x + 2 * y) * 40 // height]).astype(np.uint8)


def encode_heic(image, **save_options):
    return encode(image, "heif", quality=90, **save_options)


def decode_with_pillow(data):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


def assert_matches_pillow(data):
    frame = decode_image(data, LIMITS, "yuv").frame
    assert psnr(convert_frame(frame, RGB).planes[0], decode_with_pillow(data)) > 42


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("format", "save_options"), [("heif", {}), ("heif", {"tile_size": 64}), ("avif", {})])
def test_orientation_is_applied(format, save_options, orientation):
    data = encode(create_gradient(), format, quality=90, exif=with_orientation(orientation).tobytes(), **save_options)
    assert (b"grid" in data) == bool(save_options)
    assert_matches_pillow(data)


@pytest.mark.parametrize("full_range", [0, 1])
@pytest.mark.parametrize("matrix", [1, 6])
def test_the_files_matrix_and_range_are_followed(matrix, full_range):
    assert_matches_pillow(encode_heic(create_gradient(), matrix_coefficients=matrix, full_range_flag=full_range))


@pytest.mark.parametrize("pixel_format", ["yuv", "rgb"])
@pytest.mark.parametrize("format", ["heif", "avif"])
@pytest.mark.parametrize(
    ("image", "save_options"),
    [
        (create_gradient(201, 135), {}),
        (create_gradient(201, 135), {"exif": with_orientation(6).tobytes()}),
        (create_gradient(201, 135), {"exif": with_orientation(3).tobytes(), "tile_size": 64}),
        (create_gradient(9, 5), {}),
        (create_gradient(), {"chroma": 444, "subsampling": "4:4:4"}),
        (create_gradient(), {"chroma": 444, "subsampling": "4:4:4", "tile_size": 64}),
        (create_gradient()[..., 0], {"tile_size": 64}),
        (np.dstack([create_gradient(), create_gradient()[..., 0]]), {}),
    ],
)
def test_odd_sizes_subsampling_and_alpha(image, save_options, format, pixel_format):
    data = encode(image, format, quality=90, **save_options)
    expected = np.atleast_3d(decode_with_pillow(data))
    frame = decode_image(data, LIMITS, pixel_format).frame
    assert psnr(convert_frame(frame, RGB).planes[0], expected[..., :3]) > 30 + 10 * (image.size > 1000)
    assert frame.alpha is None if expected.shape[2] < 4 else max_difference(frame.alpha, expected[..., 3]) == 0


def test_ten_bits_are_scaled():
    deep = create_gradient().astype("<u2") * 257
    pillow_heif.from_bytes("RGB;16", (200, 136), deep.tobytes()).save(file := io.BytesIO(), quality=90)
    assert (
        psnr(convert_frame(decode_image(file.getvalue(), LIMITS, "rgb").frame, RGB).planes[0], create_gradient()) > 40
    )


@pytest.mark.parametrize("save_options", [{}, {"tile_size": 64}])
def test_truncation_is_an_error(save_options):
    data = encode_heic(create_gradient(), **save_options)
    for length in (len(data) - 1, len(data) - 40, len(data) * 3 // 4, 100):
        with pytest.raises(CorruptInputError):
            decode_image(data[:length], LIMITS, "yuv")


def test_ten_bit_pq_is_tone_mapped():
    samples = np.full((64, 64, 3), round(0.3478 * 65535), "<u2")  # 18 nits, or 0.089 of reference white
    codes = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 9}
    pillow_heif.from_bytes("RGB;16", (64, 64), samples.tobytes()).save(file := io.BytesIO(), quality=95, **codes)
    assert max_difference(decode_image(file.getvalue(), LIMITS).frame.planes[0], 84) <= 1


def test_the_declared_size_is_checked_before_decoding():
    data = encode_heic(create_gradient(), tile_size=64)
    huge = data.replace(b"ispe" + struct.pack(">4xII", 200, 136), b"ispe" + struct.pack(">4xII", 20_000, 13_600))
    with pytest.raises(TooLargeError):
        decode_image(huge, LIMITS, "yuv")
