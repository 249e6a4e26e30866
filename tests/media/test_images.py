"""Images as cameras, editors and models save them."""

import io
import struct

import av
import numpy as np
import pillow_heif
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from mattestream.frame import ColorSpace, Frame
from mattestream.media.ffmpeg import get_av_planes
from mattestream.media.images import WRITERS, decode_image, png_filters
from mattestream.media.limits import DecodeLimits
from tests import needs
from tests.clips import decode_video, write_clip
from tests.images import (
    BLACK,
    BLUE,
    GREEN,
    NAVY,
    RED,
    WHITE,
    blend,
    create_left_mask,
    create_noise,
    create_quadrants,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
    psnr,
)

pillow_heif.register_heif_opener()
SUBJECT, NOBODY = encode(create_solid(255)), encode(create_solid(0))
QUARTERS = [RED, GREEN, BLUE, WHITE]
SMALL, LARGE = (64, 48), (1000, 600)  # from JPEG to JPEG, the one is blended in RGB and the other in YUV


def display_p3():
    """Little CMS's sRGB profile, with the primaries of Display P3 written over its own."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


def decode_to_srgb(data):
    image = Image.open(io.BytesIO(data))
    if profile := image.info.get("icc_profile"):
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    return np.asarray(image.convert("RGB"))


def with_orientation(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8825)[2] = (51.0, 30.0, 0.0)  # GPS latitude
    return exif


@pytest.mark.parametrize("size", [(64, 48), (65, 49), (1, 1), (4000, 2)])
def test_a_png_composite_is_exact(pixels, size):
    image, background = (create_noise(size, seed=seed).reshape(size[1], size[0], 3) for seed in (1, 2))
    mask = np.random.default_rng(3).integers(2, 256, size[::-1], np.uint8)
    result = pixels(image=encode(image), mask=encode(mask), background=encode(background))
    assert np.array_equal(result, blend(background, image, mask))


@pytest.mark.parametrize("size", [(65, 49), (1001, 601), (1, 1), (3, 2), (4000, 2)])
@pytest.mark.parametrize("format", ["jpeg", "webp"])
def test_size_is_preserved(pixels, size, format):
    result = pixels(image=encode(create_solid(RED, size), "jpeg", quality=95), mask=NOBODY, color="navy", format=format)
    assert max_difference(result, create_solid(NAVY, size)) <= 3


@pytest.mark.parametrize("size", [(10000, 2), (2, 10000)])
@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_extreme_aspect_ratio(server, size, format):
    response = server.post(
        "composite", image=encode(create_solid(RED, size), format), mask=NOBODY, background=encode(create_solid(NAVY))
    )
    assert max_difference(decode(response.content), create_solid(NAVY, size)) <= 3


@pytest.mark.parametrize("size", [(1920, 1080), (1919, 1079), (853, 480)])
@pytest.mark.parametrize("name", ["portrait", "desk"])
def test_jpeg_psnr_and_size_match_pillow(server, name, size):
    def original(file):
        return Image.open(needs.require_data(f"stills/{file}")).rotate(1).crop((0, 0, *size))  # off the old JPEG grid

    image, mask, scene = map(original, (f"{name}_1080p.jpg", f"{name}_1080p_mask.png", "background_park_1080p.jpg"))
    ideal = blend(np.asarray(scene), np.asarray(image), np.asarray(mask))
    files = {"image": encode(image, "jpeg", quality=90), "background": encode(scene, "jpeg", quality=90)}
    pillows = encode(
        Image.composite(*(Image.open(io.BytesIO(file)) for file in files.values()), mask), "jpeg", quality=90
    )
    ours = server.post("composite", mask=encode(mask), **files).content
    assert psnr(decode(ours), ideal) > min(psnr(decode(pillows), ideal) - 1, 45)
    assert 0.9 < len(ours) / len(pillows) < 1.1


@pytest.mark.parametrize(("format", "size"), [("png", SMALL), ("jpeg", SMALL), ("jpeg", LARGE)])
@pytest.mark.parametrize(
    ("saved_as", "save_options"),
    [
        ("jpeg", {"progressive": True}),
        ("jpeg", {"subsampling": "4:4:4"}),
        ("jpeg", {"subsampling": "4:2:2"}),
        ("jpeg", {"keep_rgb": True}),
        ("jpeg", {"restart_marker_blocks": 2}),
        ("mpo", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
        *[(name, {}) for name in ("heif", "avif", "webp", "tiff", "bmp", "gif")],
    ],
)
def test_every_format_gives_the_same_image(pixels, saved_as, save_options, format, size):
    file = encode(create_quadrants(size), saved_as, **({} if saved_as == "tiff" else {"quality": 95}), **save_options)
    assert (
        max_difference(get_quadrant_colors(pixels(image=file, mask=SUBJECT, color="black", format=format)), QUARTERS)
        <= 4
    )
    other = encode(create_solid(BLACK, size), "jpeg")
    assert (
        max_difference(get_quadrant_colors(pixels(image=other, mask=NOBODY, background=file, format=format)), QUARTERS)
        <= 4
    )


def test_animation_sent_as_an_image_gives_its_first_frame(server):
    file = encode(create_quadrants(), save_all=True, append_images=[Image.new("RGB", (64, 48))])
    assert (
        max_difference(
            get_quadrant_colors(decode(server.post("composite", image=file, mask=SUBJECT, color="black").content)),
            QUARTERS,
        )
        == 0
    )


@pytest.mark.parametrize("quality", [1, 30, 75, 100])
def test_jpeg_planes_match_libjpegs_on_worst_case_images(quality):
    samples = np.vstack(
        [create_noise((256, 64)), (create_noise((256, 64)) > 127) * np.uint8(255), create_solid(WHITE, (256, 8))]
    )
    samples[-4:, ::2] = 0
    data = encode(samples, "jpeg", quality=quality)
    frame = decode_image(data, DecodeLimits("image", samples.size), "yuv").frame
    assert frame.space.is_yuv
    assert max_difference(frame.planes[0], simplejpeg.decode_jpeg(data, "GRAY")[..., 0]) <= 1


@pytest.mark.parametrize("size", [(320, 180), (321, 181), LARGE])
def test_a_jpeg_subject_keeps_its_fine_colors(composite, size):
    image = encode(create_noise(size) // 2 + 64, "jpeg", quality=90)
    assert psnr(decode(composite(image=image, mask=SUBJECT, color="navy")), decode(image)) > 44


@pytest.mark.parametrize(("format", "size"), [("png", SMALL), ("jpeg", SMALL), ("jpeg", LARGE)])
@pytest.mark.parametrize("change", [lambda data: data[:-2], lambda data: data + b"a vendor trailer"])
def test_jpeg_with_trailer_or_without_end_marker(pixels, change, format, size):
    image = change(encode(create_quadrants(size), "jpeg", quality=95))
    assert (
        max_difference(get_quadrant_colors(pixels(image=image, mask=SUBJECT, color="black", format=format)), QUARTERS)
        <= 4
    )


@pytest.mark.parametrize(("format", "size"), [("png", SMALL), ("jpeg", SMALL), ("jpeg", LARGE), ("webp", SMALL)])
@pytest.mark.parametrize("wide", ["image", "background"])
def test_display_p3_and_srgb_keep_their_appearance(composite, wide, format, size):
    files = {
        name: encode(create_solid(color, size), "jpeg", quality=98, icc_profile=display_p3() if name == wide else None)
        for name, color in (("image", (190, 90, 70)), ("background", (90, 170, 100)))
    }
    assert max_difference(decode_to_srgb(files[wide]), decode(files[wide])) > 10
    result = decode_to_srgb(composite(mask=encode(create_left_mask()), format=format, **files))
    assert max_difference(get_quadrant_colors(result)[:2], [decode_to_srgb(file)[0, 0] for file in files.values()]) <= 4


def test_display_p3_is_converted_behind_a_video(video, tmp_path):
    background = encode(create_solid((190, 90, 70)), "jpeg", quality=98, icc_profile=display_p3())
    result = video(write_clip(tmp_path / "in.mp4", [create_solid(BLUE)]), mask=NOBODY, background=background)
    assert max_difference(decode_video(result)[0], decode_to_srgb(background)) <= 3


def test_a_broken_profile_is_ignored(pixels):
    assert (
        max_difference(
            pixels(image=encode(create_solid(RED), icc_profile=b"junk" * 40), mask=SUBJECT, color="navy"), RED
        )
        == 0
    )


@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_cmyk_is_cyan_and_white(pixels, format):
    ink = create_solid((0, 0, 0, 0))
    ink[:, :32, 0] = 255
    image = encode(Image.frombytes("CMYK", (64, 48), ink.tobytes()), "jpeg", quality=95)
    assert (
        max_difference(
            get_quadrant_colors(pixels(image=image, mask=SUBJECT, color="navy", format=format))[:2],
            [(0, 255, 255), WHITE],
        )
        <= 3
    )


@pytest.mark.parametrize("format", ["png", "jpeg"])
def test_a_gray_jpeg_over_a_color_is_in_color(pixels, format):
    result = pixels(
        image=encode(create_solid(90), "jpeg"), mask=encode(create_left_mask()), color="navy", format=format
    )
    assert max_difference(get_quadrant_colors(result)[:2], [(90, 90, 90), NAVY]) <= 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("saved_as", "format"), [("jpeg", "jpeg"), ("png", "png"), ("webp", "webp"), ("tiff", "png")])
def test_exif_orientation_is_applied_and_removed(composite, orientation, saved_as, format):
    quality = {} if saved_as == "tiff" else {"quality": 95}
    image = encode(create_quadrants(), saved_as, exif=with_orientation(orientation), **quality)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(image))))
    mask = create_left_mask(upright.shape[1::-1])
    result = composite(image=image, mask=encode(mask), color="black", format=format)
    assert decode(result).shape == upright.shape
    assert max_difference(get_quadrant_colors(decode(result)), get_quadrant_colors(blend(BLACK, upright, mask))) <= 5
    assert not Image.open(io.BytesIO(result)).getexif()


@pytest.mark.parametrize("saved_as", ["jpeg", "heif", "avif", "tiff"])
def test_a_mask_of_the_stored_size_is_rotated_with_the_image(pixels, saved_as):
    image = encode(create_solid(RED), saved_as, exif=with_orientation(6).tobytes())
    result = pixels(image=image, mask=encode(create_left_mask()), color="navy")
    assert result.shape == (64, 48, 3)
    assert max_difference(get_quadrant_colors(result), [RED, RED, NAVY, NAVY]) <= 4


def test_a_square_mask_is_stretched(pixels):
    result = pixels(image=encode(create_solid(RED, (300, 100))), mask=encode(create_left_mask((32, 32))), color="navy")
    assert max_difference(get_quadrant_colors(result), [RED, NAVY, RED, NAVY]) == 0


def create_palette_mask(palette):
    image = Image.fromarray(create_left_mask() // 255)
    image.putpalette(palette)
    return image


@pytest.mark.parametrize(
    "mask",
    [
        encode(create_left_mask() // 255),
        encode(np.dstack([create_left_mask() // 255] * 3)),
        encode((create_left_mask() // 255).astype(np.uint16)),
        encode((create_left_mask() // 255).astype(np.int32), "tiff"),
        encode((create_left_mask() / 255).astype(np.float32), "tiff"),
        encode(create_left_mask() > 0),
        encode(create_palette_mask([0, 0, 0, 128, 0, 0])),
        encode(np.dstack([create_solid(WHITE), create_left_mask()])),
        encode(np.dstack([create_solid(BLACK), create_left_mask()])),
        encode(np.dstack([create_left_mask()] * 3 + [create_solid(255)])),
        encode(np.dstack([create_solid(255), create_left_mask()])),
        encode(create_left_mask(), "jpeg"),
        encode(create_left_mask() // 255, "webp", lossless=True),
    ],
    ids=lambda _: "",
)
def test_every_kind_of_mask_gives_its_shape(pixels, mask):
    assert (
        max_difference(pixels("L", image=encode(create_solid(RED)), mask=mask, result="matte"), create_left_mask()) == 0
    )


@pytest.mark.parametrize(
    ("values", "alpha"), [([0, 256, 32768, 65535], [0, 1, 128, 255]), ([0, 256, 0, 256], [0, 1, 0, 1])]
)
def test_a_16_bit_mask_is_scaled(pixels, values, alpha):
    result = pixels(
        "L", image=encode(create_solid(RED, (4, 1))), mask=encode(np.array([values], np.uint16)), result="matte"
    )
    assert result[0].tolist() == alpha


def test_alpha_stays_straight(pixels):
    ramp = np.arange(256, dtype=np.uint8)[None].repeat(4, 0)
    result = pixels("RGBA", image=encode(np.dstack([create_solid(WHITE, (256, 4)), ramp])))
    assert np.array_equal(result[..., 3], ramp)
    assert result[:, 1:, :3].min() == 255


@pytest.mark.parametrize("format", ["png", "webp"])
def test_output_has_no_source_background(composite, format):
    first, second = create_noise(seed=1), create_noise(seed=2)
    second[:, :32] = first[:, :32]
    results = [
        composite(image=encode(image), mask=encode(create_left_mask()), format=format) for image in (first, second)
    ]
    assert results[0] == results[1]
    assert np.array_equal(decode(results[0])[..., 3], create_left_mask())


@pytest.mark.parametrize("level", [1, 3])
def test_a_mask_with_near_zero_levels_is_fully_transparent(composite, level):
    mask = np.maximum(create_left_mask(), level)
    result = decode(composite(image=encode(create_solid(RED)), mask=encode(mask), format="png"))
    assert np.array_equal(result[..., 3], create_left_mask())
    assert not result[mask == level].any()


def test_low_input_alpha_is_preserved(composite):
    image = np.dstack([create_solid(RED), np.maximum(create_left_mask(), 1)])
    assert np.array_equal(decode(composite(image=encode(image), format="png")), image)


def test_a_mask_does_not_reveal_transparent_pixels(pixels):
    result = pixels(image=encode(np.dstack([create_solid(RED), create_left_mask()])), mask=SUBJECT, color="navy")
    assert max_difference(get_quadrant_colors(result)[:2], [RED, NAVY]) == 0


def test_every_pngsuite_file_works_as_an_image_a_mask_and_a_background(server):
    paths = sorted(needs.require_data("pngsuite").glob("*.png"))
    assert len(paths) > 150
    for path in paths:
        packet = av.Packet(path.read_bytes())
        (av_frame,) = av.CodecContext.create("png", "r").decode(packet)
        deep = av_frame.format.components[0].bits == 16
        rgba = (
            np.rint(av_frame.to_ndarray(format="rgba64le") / 257).astype(np.uint8)
            if deep
            else av_frame.to_ndarray(format="rgba")
        )
        rgb, alpha, size = rgba[..., :3], rgba[..., 3], (av_frame.width, av_frame.height)
        luma = np.asarray(Image.fromarray(rgb).convert("L"))
        matte = alpha if np.mean(alpha < 128) >= 0.05 else np.rint(luma * (alpha / 255))
        blank = encode(create_solid(RED, size))
        for parts, expected in [
            ({"image": path, "mask": SUBJECT, "color": "navy"}, blend(NAVY, rgb, alpha)),
            ({"image": blank, "mask": path, "result": "matte"}, matte),
            ({"image": blank, "mask": NOBODY, "background": path}, blend(BLACK, rgb, alpha)),
        ]:
            assert max_difference(decode(server.post("composite", **parts).content), expected) <= 2, (
                path.name,
                parts.keys(),
            )


@pytest.mark.parametrize("number", range(1, 9))
def test_every_exif_sample_works_as_an_image_a_mask_and_a_background(server, number):
    path = needs.require_data(f"exif/Landscape_{number}.jpg")
    upright = ImageOps.exif_transpose(Image.open(path))
    blank = encode(create_solid(RED, upright.size), "jpeg")
    for parts, expected in [
        ({"image": path, "mask": SUBJECT, "color": "navy"}, upright),
        ({"image": blank, "mask": path, "result": "matte"}, upright.convert("L")),
        ({"image": blank, "mask": NOBODY, "background": path}, upright),
    ]:
        assert psnr(decode(server.post("composite", **parts).content), np.asarray(expected)) > 34


@given(st.integers(0, 2**32 - 1), st.integers(1, 100), st.integers(1, 40))
def test_png_gray_rows_are_unfiltered_by_the_standard(seed, width, height):
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 256, (height, width + 1), np.uint8)
    rows[rng.random(rows.shape) > rng.choice([0.01, 0.1, 1])] = 0  # constant runs have their own code path
    rows[:, 0] = rng.integers(0, 5, height)
    expected = np.zeros((height + 1, width + 1), int)
    for y, x in np.ndindex(height, width):
        left, above, corner = expected[y + 1, x], expected[y, x + 1], expected[y, x]
        paeth = min((left, above, corner), key=lambda value: abs(left + above - corner - value))
        expected[y + 1, x + 1] = (int(rows[y, x + 1]) + (0, left, above, (left + above) // 2, paeth)[rows[y, 0]]) % 256
    samples = png_filters.unfilter_gray(rows)
    assert np.array_equal(samples, expected[1:, 1:])
    assert np.array_equal(png_filters.unfilter_gray(png_filters.filter_rows(samples[..., None])), samples)


@given(st.integers(1, 70), st.integers(1, 40), st.sampled_from([1, 85, 254, 255]), st.booleans())
def test_webp_alpha_is_lossless(width, height, step, with_profile):
    rgb = create_noise((width, height)).reshape(height, width, 3)
    alpha = rgb[..., 0] // step * step
    data = WRITERS["webp"](Frame((rgb,), ColorSpace("rgb", profile=display_p3() if with_profile else None), alpha), 90)
    by_libwebp = Image.open(io.BytesIO(data))
    by_ffmpeg = av.CodecContext.create("webp", "r").decode(av.Packet(data))[0]
    assert np.array_equal(by_libwebp.convert("RGBA").getchannel("A"), alpha)
    assert alpha.min() == 255 or np.array_equal(get_av_planes(by_ffmpeg)[3], alpha)
    assert ("icc_profile" in by_libwebp.info) == with_profile


def test_faint_alpha_outside_the_roi_is_kept(pixels):
    faint = np.dstack([create_solid(RED), create_solid(2)])
    assert np.array_equal(pixels("RGBA", image=encode(faint), matte="alpha", roi="0,0,8,8", feather=1)[8:], faint[8:])
