"""Less common formats and variants, density, size limits, and use inside a host program."""

import io
import struct
import subprocess
import sys
import zlib

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from mattestream.errors import CorruptInputError, TooLargeError, UnsupportedFormatError
from mattestream.frame import RGB
from mattestream.imaging.frames import convert_frame
from mattestream.media.images import decode_image, decode_mask
from mattestream.media.limits import DecodeLimits
from tests.images import (
    BLACK,
    RED,
    create_left_mask,
    create_noise,
    create_quadrants,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)

pillow_heif.register_heif_opener()
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # about the invalid inputs
LIMITS = DecodeLimits("image", 10**7)
FULL_MASK, EMPTY_MASK = encode(create_solid(255)), encode(create_solid(0))


def decode_rgb(data):
    return convert_frame(decode_image(data, LIMITS).frame, RGB).planes[0]


def create_psd(rgb, depth=8):
    samples = rgb if depth == 8 else (rgb.astype(np.uint16) * 257).astype(">u2")
    header = struct.pack(">4sH6xHIIHH", b"8BPS", 1, 3, *rgb.shape[:2], depth, 3)
    return header + bytes(14) + samples.transpose(2, 0, 1).tobytes()


def create_tiff(samples, **extra_tags):
    """Uncompressed, in any sample type. Keywords are `tag_NUMBER`."""
    height, width, channels = np.atleast_3d(samples).shape
    tags = {256: [width], 257: [height], 258: [samples.itemsize * 8] * channels, 259: [1], 262: [1 + (channels > 2)]}
    tags |= {273: [8], 277: [channels], 278: [height], 279: [samples.nbytes]}
    tags |= {339: [3 if samples.dtype.kind == "f" else 1] * channels} | ({338: [2]} if channels in (2, 4) else {})
    tags |= {int(name.removeprefix("tag_")): [value] for name, value in extra_tags.items()}
    body, entries = samples.tobytes(), b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else 8 + len(body)
        entries += struct.pack("<HHII", tag, 4, len(values), value)
        body += struct.pack(f"<{len(values)}I", *values)
    return struct.pack("<4sI", b"II*\0", 8 + len(body)) + body + struct.pack("<H", len(tags)) + entries + bytes(4)


def create_png_chunk(chunk_type, body):
    return struct.pack(">I4s", len(body), chunk_type) + body + zlib.crc32(chunk_type + body).to_bytes(4)


def create_exif(orientation=1, **tags):
    exif = Image.Exif()
    exif.update({0x0112: orientation} | {Image.ExifTags.Base[name]: value for name, value in tags.items()})
    return exif.tobytes()


FILES = {
    **{name: encode(create_quadrants(), name) for name in ("tga", "ppm", "jpeg2000", "qoi", "pcx", "sgi", "dds")},
    "ico": encode(create_quadrants(), "ico", sizes=[(64, 48)]),
    "psd": create_psd(create_quadrants()),
    "16-bit psd": create_psd(create_quadrants(), 16),
    "16-bit tiff": create_tiff(create_quadrants().astype(np.uint16) * 257),
    "float tiff": create_tiff(create_quadrants().astype(np.float32) / 255),
    "double tiff": create_tiff(create_quadrants() / 255),
    "half tiff": create_tiff((create_quadrants() / 255).astype(np.float16)),
    "compressed float tiff": cv2.imencode(
        ".tif", create_quadrants()[..., ::-1].astype(np.float32) / 255, [cv2.IMWRITE_TIFF_COMPRESSION, 8]
    )[1].tobytes(),
    "lab tiff": encode(Image.fromarray(create_quadrants()).convert("LAB"), "tiff"),
    "bigtiff": encode(create_quadrants(), "tiff", big_tiff=True),
}


@pytest.mark.parametrize("name", FILES)
def test_format_is_decoded(name):
    assert max_difference(decode_rgb(FILES[name]), create_quadrants()) <= (4 if name == "lab tiff" else 0)


@pytest.mark.parametrize("name", ["tga", "float tiff"])
def test_format_works_as_every_input(pixels, name):
    file, other = FILES[name], encode(create_solid(BLACK))
    luma = np.asarray(Image.fromarray(create_quadrants()).convert("L"))
    assert max_difference(pixels(image=file, mask=FULL_MASK, color="navy"), create_quadrants()) == 0
    assert max_difference(pixels("L", image=other, mask=file, result="matte"), luma) <= 1
    assert max_difference(pixels(image=other, mask=EMPTY_MASK, background=file), create_quadrants()) == 0
    assert max_difference(pixels(image=other, mask=EMPTY_MASK, color="navy", overlay=file), create_quadrants()) == 0


def test_default_output_format_is_png(server):
    response = server.post("composite", image=FILES["ppm"], mask=FULL_MASK, color="navy")
    assert response.headers["content-type"] == "image/png"


@pytest.mark.parametrize("name", [*FILES, "jpeg", "png", "webp", "avif", "gif", "bmp", "gray png"])
def test_truncated_file_is_corrupt(name):
    data = FILES.get(name) or (encode(create_noise(channels=1)) if name == "gray png" else encode(create_noise(), name))
    with pytest.raises(CorruptInputError):
        decode_image(data[: len(data) * 3 // 4], LIMITS)


@pytest.mark.parametrize(
    "data",
    [
        encode(create_quadrants(), "eps"),
        b"BMW is not a bitmap",
        b"P1 is not a bitmap either",
        create_tiff(create_quadrants(), tag_259=50002),
        create_tiff(create_quadrants(), tag_254=1, tag_330=8),
        encode(create_quadrants(), "bmp")[:30] + b"\4" + encode(create_quadrants(), "bmp")[31:],
    ],
    ids=["eps", "text", "more text", "jpeg xl in tiff", "camera raw", "jpeg in bmp"],
)
def test_unsupported_variant_is_not_reported_as_corrupt(data):
    with pytest.raises(UnsupportedFormatError):
        decode_image(data, LIMITS)


def test_16_bit_gray_tiff_with_alpha(pixels):
    image = create_tiff(np.dstack([create_solid(90), create_left_mask()]).astype(np.uint16) * 257)
    result = pixels(image=image, mask=FULL_MASK, color="black")
    assert max_difference(result, np.minimum(create_left_mask(), 90)[..., None]) == 0


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_tiff_is_inverted(dtype):
    samples = (create_left_mask() == 0).astype(dtype) * np.iinfo(dtype).max
    assert np.array_equal(decode_mask(create_tiff(samples, tag_262=0), LIMITS).plane, create_left_mask())


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("is_float", [False, True])
def test_tiff_orientation_without_pillow(orientation, is_float):
    samples = (
        create_quadrants().astype(np.float32) / 255 if is_float else create_quadrants()[..., :2].astype(np.uint16) * 257
    )
    expected = np.rot90(decode_rgb(create_tiff(samples)), {3: 2, 6: -1}[orientation])
    assert np.array_equal(decode_rgb(create_tiff(samples, tag_274=orientation)), expected)


def test_float_tiff_with_premultiplied_alpha_and_highlights():
    samples = np.full((8, 8, 4), (0.4, 0.2, 0, 0.4), np.float32)
    samples[0, 1] = 30, 30, 30, 1
    frame = decode_image(create_tiff(samples, tag_338=1), LIMITS).frame
    assert max_difference([*frame.planes[0][4, 4], frame.alpha[4, 4]], [255, 128, 0, 102]) <= 1


def test_lossless_jpeg():
    encoder = av.CodecContext.create("ljpeg", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 48, "bgr24", 1
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(create_quadrants(), "rgb24").reformat(format="bgr24"))
    assert max_difference(decode_rgb(bytes(packet)), create_quadrants()) == 0


@pytest.mark.parametrize("size", [(64, 48), (1000, 600)])
@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_stray_jpeg_header_bytes_change_no_pixel(composite, size, format):
    clean = encode(create_noise(size) // 4 + create_quadrants(size) // 2, "jpeg")
    stray = clean.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1).replace(b"\xff\xda", b"abc\xff\xff\xda", 1)
    first, second = (composite(image=file, mask=file, background=file, format=format) for file in (clean, stray))
    assert first == second


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"\xff\xdb", b"\0\0\xff\xdb"), (b"JFIF\0\1", b"JFIF\0\2"), (b"\xff\xd9", bytes(20) + b"\xff\xd9")],
    ids=["stray header bytes", "unknown version", "padding before the end marker"],
)
@pytest.mark.parametrize("pixel_format", ["rgb", "yuv"])
def test_harmless_jpeg_warning_does_not_hide_truncation(old, new, pixel_format):
    clean = encode(create_noise(), "jpeg")
    data = clean.replace(old, new, 1)
    assert np.array_equal(decode_rgb(data), decode(clean))
    with pytest.raises(CorruptInputError):
        decode_image(data[:-300], LIMITS, pixel_format)


def test_png_metadata_cannot_make_the_file_corrupt():
    (info := PngImagePlugin.PngInfo()).add_text("XML:com.adobe.xmp", " " * (2 << 20), zip=True)
    data = encode(create_quadrants(), pnginfo=info)
    bad_checksum = create_png_chunk(b"tEXt", b"Software\0scanner")[:-4] + bytes(4)
    assert np.array_equal(decode_rgb(data[:33] + bad_checksum + data[33:]), create_quadrants())


def test_png_with_pq_codes_is_tone_mapped():
    data = encode(create_solid((130, 130, 130)))  # 101 nits, half of reference white
    assert max_difference(decode_rgb(data[:33] + create_png_chunk(b"cICP", bytes([9, 16, 0, 1])) + data[33:]), 187) <= 2


def get_dpi(data):
    image = Image.open(io.BytesIO(data))
    exif = image.getexif()
    dpi = image.info.get("dpi") or (exif.get(282), exif.get(283))
    return tuple(round(value) for value in dpi) if dpi[0] else None


@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
@pytest.mark.parametrize(("dpi", "expected"), [((300, 150), (300, 150)), ((0, 0), None)])
def test_density_is_written(composite, format, dpi, expected):
    result = composite(image=encode(create_quadrants(), "jpeg", dpi=dpi), mask=FULL_MASK, color="navy", format=format)
    assert get_dpi(result) == expected
    assert max_difference(get_quadrant_colors(decode(result))[0], RED) <= 5


@pytest.mark.parametrize("format", ["jpeg", "png", "tiff", "bmp"])
def test_density_is_read_from_the_header(format):
    assert decode_image(encode(create_quadrants(), format, dpi=(300, 72)), LIMITS).frame.dpi == (300, 72)


@pytest.mark.parametrize("format", ["jpeg", "png", "webp", "tiff", "heif", "avif"])
@pytest.mark.parametrize(("orientation", "expected"), [(3, (254, 127)), (6, (127, 254))])
def test_density_is_read_from_exif_and_rotated(format, orientation, expected):
    exif = create_exif(orientation, XResolution=100, YResolution=50, ResolutionUnit=3)
    assert decode_image(encode(create_quadrants(), format, exif=exif), LIMITS).frame.dpi == expected


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_with_exif_but_no_density_has_none(mode):
    assert decode_image(encode(Image.new(mode, (8, 8)), "jpeg", exif=create_exif()), LIMITS).frame.dpi is None


def create_gif(screen_side, frame_side):
    header = struct.pack("<6sHH3B", b"GIF89a", screen_side, screen_side, 0x80, 0, 0) + bytes(6)
    return header + b"!\xf9\4\x08\0\0\0\0" + struct.pack("<c4HB", b",", 0, 0, frame_side, frame_side, 0) + b"\2\2D\1\0;"


def create_empty_png(side):
    header = create_png_chunk(b"IHDR", struct.pack(">IIB4x", side, side, 8))
    return b"\x89PNG\r\n\x1a\n" + header + create_png_chunk(b"IDAT", b"") + create_png_chunk(b"IEND", b"")


OVERSIZED_FILES = {
    "gif screen": create_gif(12000, 12000),
    "gif frame": create_gif(8, 12000),
    "png": create_empty_png(12000),
    "ico": struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, 57, 22) + create_empty_png(12000),
    "ppm": b"P6 12000 12000 255 ",
    "psd": struct.pack(">4sH6xHIIHH", b"8BPS", 1, 3, 12000, 12000, 16, 3),
    "tiff": create_tiff(np.zeros((1, 1, 3), np.float32), tag_256=12000, tag_257=12000),
    "tiff tile": create_tiff(create_quadrants(), tag_322=12000, tag_323=12000),
    "webp": b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0" + bytes(4) + (11999).to_bytes(3, "little") * 2,
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_size_is_checked_before_allocation(name, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    image_count = Image.core.get_stats()["new_count"]
    with pytest.raises(TooLargeError, match="12000x12000"):
        decode_image(OVERSIZED_FILES[name], LIMITS)
    assert Image.core.get_stats()["new_count"] == image_count


@pytest.mark.parametrize("field", ["image", "mask", "background", "overlay"])
def test_oversized_input_gets_413(server, field):
    nested = create_empty_png(12000)
    icns = struct.pack(">4sI4sI", b"icns", len(nested) + 16, b"ic07", len(nested) + 8) + nested
    for file in (*OVERSIZED_FILES.values(), icns):
        parts = {"image": FULL_MASK, "mask": FULL_MASK, field: file}
        assert server.post("composite", **parts).status_code == 413


def test_host_pillow_limit_is_named_in_the_error(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(TooLargeError, match="MAX_IMAGE_PIXELS"):
        decode_image(encode(create_quadrants()), LIMITS)


def test_importing_and_decoding_change_no_global_state():
    program = """
import logging, sys, warnings, cv2, numba
from PIL import Image

def get_state():
    pillow_state = Image.MAX_IMAGE_PIXELS, logging.getLogger("PIL").level, "HEIF" in Image.OPEN
    return pillow_state, cv2.getNumThreads(), list(warnings.filters)

initial_state = get_state()
import mattestream.process
from mattestream.media.images import decode_image
from mattestream.media.limits import DecodeLimits
print(decode_image(sys.stdin.buffer.read(), DecodeLimits("image", 10**6)).frame.size, get_state() == initial_state)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], input=encode(create_quadrants(), "heif"))
        == b"(64, 48) True\n"
    )
