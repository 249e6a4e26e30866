"""Truncated and bit-flipped copies of valid files get a result or a clear rejection: no 500, hang or crash."""

import random

import pytest

from tests.clips import encode_packets, write_clip
from tests.images import create_left_mask, create_noise, create_quadrants, encode
from tests.media.test_images import LARGE, SMALL, display_p3, with_orientation
from tests.sockets import BACKGROUND, open_stream

MASK = encode(create_left_mask())


def create_corrupt_copies(data, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(rng.choice([1, 2, 8])):
            offset = rng.choice([rng.randrange(len(data)), rng.randrange(min(len(data), 200))])  # headers matter most
            copy[offset] ^= 1 << rng.randrange(8)
        yield bytes(copy if rng.random() < 0.8 else copy[: rng.randrange(1, len(data))])


@pytest.fixture
def copies(request):
    return lambda data, count: create_corrupt_copies(data, count * request.config.getoption("--fuzz"))


@pytest.mark.parametrize(
    ("format", "size"),
    [("jpeg", LARGE), *[(name, SMALL) for name in ("jpeg", "png", "webp", "heif", "avif", "tiff", "bmp", "gif")]],
)
@pytest.mark.parametrize("metadata", [False, True])
def test_corrupt_images(server, copies, format, size, metadata):
    extras = {"exif": with_orientation(6).tobytes(), "icc_profile": display_p3()} if metadata else {}
    valid = encode(create_quadrants(size), format, **extras)
    for index, file in enumerate(copies(valid, 24)):
        parts = {
            "image": valid,
            "mask": MASK,
            "background": valid,
            ("image", "mask", "background", "overlay")[index % 4]: file,
        }
        assert server.post("composite", **parts).status_code in (200, 413, 415, 422)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("in.mp4", "-movflags +faststart"),
        ("in.mov", "-c:v prores_ks"),
        ("in.webm", "-deadline realtime"),
        ("in.mkv", "-c:v ffv1"),
        ("in.avi", "-c:v mjpeg"),
        ("in.ts", "-c:v libx264"),
        ("in.gif", ""),
        ("in.apng", ""),
        ("in.flv", "-ar 22050"),
        ("in.mxf", "-r 25 -ar 48000"),
    ],
)
def test_corrupt_videos(server, copies, tmp_path, name, settings):
    valid = write_clip(
        tmp_path / name, [create_quadrants()] * 5, settings, inputs="-f lavfi -i sine=d=0.2"
    ).read_bytes()
    for index, file in enumerate(copies(valid, 20)):
        parts = {
            "video": valid,
            "mask": MASK,
            "background": MASK,
            ("video", "video", "mask", "background")[index % 4]: file,
        }
        assert server.post("videos", **parts, format=("", "webm", "mp4")[index % 3]).status_code in (200, 413, 415, 422)
        with open_stream(server, codec="container", options={"color": "red"}) as socket:
            socket.send_frame(file, MASK)
            socket.send_image(BACKGROUND, b"")  # its rejection, or the close, shows that the chunk was dealt with
            while (response := socket.receive_message())["type"] != "close" and response.get("about") != "background":
                assert response.get("code") != "internal_error"


@pytest.mark.parametrize("codec", ["h264", "vp8", "vp9"])
def test_corrupt_packets(server, copies, codec):
    key, delta = encode_packets([create_quadrants(), create_noise()], codec)
    with open_stream(server, codec=codec, options={"color": "red"}) as socket:
        for bad_key, bad_delta in zip(copies(key, 30), copies(delta, 30), strict=True):
            for unit in (bad_key, key, bad_delta):
                socket.send_frame(unit, MASK)
        socket.send_frame(key)
        responses = [response for response in socket.finish() if response["type"] != "keyframe"]
    assert [response["seq"] for response in responses] == list(range(len(responses)))
    assert "internal_error" not in {response.get("code") for response in responses}
    assert responses[-1]["type"] == "frame"
