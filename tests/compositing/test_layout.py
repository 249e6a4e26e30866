"""`crop`, `margin`, `canvas_size`, `scale`, `position`, `shadow` and `dpi`."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mattestream.errors import InvalidOptionError, NoSubjectError, TooLargeError
from mattestream.frame import JPEG, Frame
from mattestream.imaging.frames import convert_frame
from mattestream.options import Options, parse_model
from tests.clips import H264, decode_video, get_track, write_clip
from tests.engines import BACKEND_NAMES, open_engine
from tests.images import BLUE, GREEN, RED, WHITE, create_noise, create_solid, decode, encode, max_difference
from tests.sockets import open_stream

MASK = create_solid(0)
MASK[11:31, 7:47] = 255  # 40x20, at odd coordinates
IMAGE = np.where(MASK[..., None], RED, GREEN).astype(np.uint8)


@pytest.fixture(scope="module", params=BACKEND_NAMES)
def engine(request):
    with open_engine(request.param) as opened:
        yield opened


def get_box(pixels):
    """The left, top, right and bottom of the red pixels."""
    return Image.fromarray(np.abs(pixels[..., :3].astype(int) - RED).max(2) < 70).getbbox()


@pytest.mark.parametrize(
    ("options", "size", "box"),
    [
        ({"crop": True}, (40, 20), (0, 0, 40, 20)),
        ({"crop": True, "margin": 15}, (70, 50), (15, 15, 55, 35)),
        ({"crop": True, "margin": "10%"}, (48, 24), (4, 2, 44, 22)),
        ({"crop": True, "margin": "1px 2px 0 50%"}, (62, 21), (20, 1, 60, 21)),
        ({"crop": True, "canvas_size": "100x100", "scale": "80%"}, (100, 100), (10, 30, 90, 70)),
        ({"crop": True, "canvas_size": (20, 20), "position": "Bottom"}, (20, 20), (0, 10, 20, 20)),
        ({"crop": True, "canvas_size": "80x80", "scale": 0.5, "position": "25%,100%"}, (80, 80), (10, 60, 50, 80)),
        ({"crop": True, "canvas_size": "1x2in", "dpi": 40, "position": "top"}, (40, 80), (0, 0, 40, 20)),
        ({"canvas_size": "128x48", "position": "right"}, (128, 48), (71, 11, 111, 31)),
        ({"canvas_size": "32x48", "foreground_fit": "cover", "position": "right"}, (32, 48), (0, 11, 15, 31)),
        ({"scale": 2, "position": "top-left"}, (64, 48), (14, 22, 64, 48)),
    ],
)
def test_subject_box(engine, options, size, box):
    opaque, cutout, matte = (
        engine.composite_image(IMAGE, mask=MASK, **options, **extra)
        for extra in ({"color": "white"}, {}, {"result": "matte"})
    )
    assert (opaque.shape[1::-1], get_box(opaque)) == (size, box)
    assert Image.fromarray(matte > 127).getbbox() == box
    assert np.array_equal(cutout[..., 3], matte)
    assert max_difference(cutout[matte > 32][:, :3], RED) <= 8  # no green bleeds into the edge
    assert not cutout[matte == 0].any()


def test_crop_keeps_pixels_and_soft_edges_but_not_distant_noise(engine):
    mask, image = MASK.copy(), create_noise()
    mask[10, 7:47], mask[45, 60] = 20, 40
    assert np.array_equal(engine.composite_image(image, mask=mask, crop=True), np.dstack([image, mask])[10:31, 7:47])


def test_blurred_background_follows_crop_and_covers_canvas(engine):
    whole, cropped = (
        engine.composite_image(create_noise(), mask=MASK, blur=3, **options)
        for options in ({}, {"crop": True, "margin": 4})
    )
    assert np.array_equal(cropped, whole[7:35, 3:51])
    assert max_difference(engine.composite_image(IMAGE, mask=MASK, blur=3, canvas_size="200x50")[:, :50], GREEN) <= 2


def test_shadow_is_soft_and_below_subject(engine):
    options = {"mask": MASK, "crop": True, "canvas_size": "400x400", "scale": 0.8, "shadow": 0.5}
    opaque, cutout = (engine.composite_image(IMAGE, **options, color=color) for color in ("white", None))
    below = opaque[280:, 200, 1].astype(int)
    assert 127 <= below[0] < 160 < opaque[119, 200, 1]
    assert 0 <= np.diff(below).min() <= np.diff(below).max() < 16
    assert max_difference(opaque[[0, -1]], WHITE) == max_difference(opaque[200, 200], RED) == 0
    over_white = Image.alpha_composite(Image.new("RGBA", (400, 400), "white"), Image.fromarray(cutout))
    assert max_difference(over_white.convert("RGB"), opaque) <= 2


def test_layout_on_each_interface(pixels):
    result = pixels(
        image=encode(IMAGE), mask=encode(MASK), background=encode(create_solid(BLUE, (200, 96))),
        overlay=encode(create_solid(WHITE, (4, 4))), overlay_at="100,2",
        canvas_size="background", scale=0.5, position="bottom-right", shadow=0.3,
    )  # fmt: skip
    assert (result.shape, get_box(result)) == ((96, 200, 3), (143, 59, 183, 79))
    assert max_difference(result[3, [0, 101]], [BLUE, WHITE]) == 0


@pytest.mark.parametrize("format", ["jpeg", "png", "webp"])
def test_physical_size(server, format):
    options = {"mask": encode(MASK), "canvas_size": "35x45mm", "color": "blue", "format": format}
    for parts in ({"image": encode(IMAGE), "dpi": 300}, {"image": encode(IMAGE, dpi=(300, 300))}):
        result = Image.open(io.BytesIO(server.post("composite", **parts, **options).content))
        assert result.size == (413, 531)
        assert (result.info.get("dpi") or [result.getexif()[282]])[0] == pytest.approx(300, abs=0.01)


def test_video_canvas_has_square_pixels(video, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [create_solid(RED, (32, 48))] * 3, f"{H264} -vf setsar=2")
    background = write_clip(tmp_path / "screen.mp4", [create_solid(BLUE, (160, 96))] * 2)
    output = video(
        clip, mask=encode(create_solid(255)), background=background, canvas_size="background", scale=0.5,
        position="bottom-right",
    )  # fmt: skip
    assert get_track(output)["sample_aspect_ratio"] == "1:1"
    assert [get_box(frame) for frame in decode_video(output)] == [(96, 48, 160, 96)] * 3


def test_stream_canvas_update(server):
    with open_stream(server, codec="png", options={"color": "white"}) as socket:
        socket.send_text("update", options={"canvas_size": "32x32"})
        assert decode(socket.round_trip(encode(IMAGE), encode(MASK))["data"]).shape == (32, 32, 3)
    with open_stream(server, codec="png", options={"canvas_size": "9000x10"}) as socket:
        assert socket.round_trip(encode(IMAGE), encode(MASK))["code"] == "too_large"
    with open_stream(
        server, codec="png", output_codec="rgb24", options={"canvas_size": "8x8", "color": "red"}
    ) as socket:
        assert socket.round_trip(encode(IMAGE), encode(MASK))["detail"].startswith("canvas_size: rgb24")


def test_video_canvas_counts_against_pixel_limit(server, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [IMAGE])
    response = server.post("videos", video=clip, mask=encode(MASK), color="red", canvas_size="9000x9000")
    assert (response.status_code, response.json()["detail"][:12]) == (413, "canvas_size:")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"canvas_size": "100000x100000"}, TooLargeError, "megapixels"),
        ({"crop": True, "margin": 100000}, TooLargeError, "megapixels"),
        ({"canvas_size": "35x45mm"}, InvalidOptionError, "needs dpi"),
        ({"canvas_size": "background"}, InvalidOptionError, "needs a background"),
        ({"canvas_size": "10.5x10"}, InvalidOptionError, "whole"),
        ({"position": "10,20"}, InvalidOptionError, "X%,Y%"),
        ({"position": "left-right"}, InvalidOptionError, "X%,Y%"),
        ({"margin": 5}, InvalidOptionError, "set crop"),
        ({"crop": True, "margin": 500, "scale": 9, "position": "left"}, InvalidOptionError, "outside the canvas"),
        ({"crop": True, "mask": create_solid(0)}, NoSubjectError, "empty"),
    ],
)
def test_invalid_layout_is_rejected(engine, options, error, message):
    with pytest.raises(error, match=message):
        engine.composite_image(IMAGE, **{"mask": MASK} | options)


def test_crop_is_rejected_for_streams(engine):
    with pytest.raises(InvalidOptionError, match="only to image"):
        engine.open_session(crop=True)


def test_layout_options_survive_serialization():
    values = {"crop": True, "margin": "5% 3px", "canvas_size": "3.5 x 4.5 CM", "position": "top right"}
    options = parse_model(Options, values)
    assert parse_model(Options, options.model_dump(mode="json")) == options.apply_changes({}) == options


SIZES = st.tuples(st.integers(1, 40), st.integers(1, 40))


@settings(max_examples=150)
@given(SIZES, SIZES, st.floats(0.001, 20), st.integers(0, 100), st.sampled_from([{}, {"color": "red"}, {"blur": 2}]))
def test_any_geometry_fills_yuv_canvas(engine, size, canvas_size, scale, percentage, background):
    frame = convert_frame(Frame((create_solid(RED, size),)), JPEG)
    options = {"canvas_size": canvas_size, "scale": scale, "position": f"{percentage}%,{100 - percentage}%"}
    with engine.open_session(shadow=0.5, **options, **background) as session:
        result = session.submit_frame(frame, create_solid(255, size)).result()
    assert result.size == canvas_size
    assert result.planes[1].shape == ((canvas_size[1] + 1) // 2, (canvas_size[0] + 1) // 2)
