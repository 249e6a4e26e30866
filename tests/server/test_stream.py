import random
from itertools import pairwise

import av
import numpy as np
import pytest

from tests import needs
from tests.clips import decode_packets, decode_video, encode_packets, write_clip
from tests.images import (
    BLACK,
    BLUE,
    GREEN,
    NAVY,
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
from tests.sockets import BACKGROUND, HEADER, OVERLAY, open_stream

PHOTO, HALF_MASK, EMPTY_MASK = (
    encode(create_solid(RED), "jpeg", quality=98),
    encode(create_left_mask()),
    encode(create_solid(0)),
)
NAVY_BACKGROUND = {"options": {"color": "navy"}}


def get_side_colors(response):
    return get_quadrant_colors(decode(response["data"], "RGB"))[:2]


def get_types(responses):
    return [response["type"] for response in responses]


def create_ramp_frames(count, size=(64, 48)):
    """Frames whose left half is gray, four levels brighter each time."""
    frames = np.array([create_quadrants(size)] * count)
    frames[:, :, : size[0] // 2] = (np.arange(count) % 60 * 4)[:, None, None, None]
    return frames


def decode_frames(responses, codec):
    units = [response["data"] for response in responses if response["type"] == "frame"]
    if codec in ("h264", "vp8", "vp9"):
        return decode_packets(units, codec)
    if codec == "yuv420p":
        planes = (np.frombuffer(unit, np.uint8).reshape(72, 64) for unit in units)
        return [av.VideoFrame.from_ndarray(array, "yuv420p").to_ndarray(format="rgb24") for array in planes]
    return [
        np.frombuffer(unit, np.uint8).reshape(48, 64, 3) if codec == "rgb24" else decode(unit, "RGB") for unit in units
    ]


def encode_frames(frames, codec):
    if codec in ("h264", "vp8", "vp9"):
        return encode_packets(frames, codec)
    if codec == "yuv420p":
        return [av.VideoFrame.from_ndarray(frame, "rgb24").to_ndarray(format=codec).tobytes() for frame in frames]
    return [frame.tobytes() if codec in ("rgb24", "gray") else encode(frame, codec, quality=95) for frame in frames]


CODECS = ["jpeg", "png", "webp", "rgb24", "yuv420p", "h264", "vp8", "vp9"]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("output", CODECS)
def test_response_does_not_wait_for_next_frame(server, codec, output):
    with open_stream(server, codec=codec, output_codec=output, width=64, height=48, **NAVY_BACKGROUND) as socket:
        responses = [socket.round_trip(unit, HALF_MASK) for unit in encode_frames([create_quadrants()] * 3, codec)]
    assert (
        max_difference(
            [get_quadrant_colors(image) for image in decode_frames(responses, output)], [RED, NAVY, BLUE, NAVY]
        )
        <= 8
    )


@pytest.mark.parametrize("output", CODECS)
def test_matte_result_in_every_codec(server, output):
    with open_stream(server, output_codec=output, options={"result": "matte"}) as socket:
        (image,) = decode_frames([socket.round_trip(PHOTO, HALF_MASK)], output)
    assert max_difference(get_quadrant_colors(image)[:2], [[255] * 3, BLACK]) <= 2


@pytest.mark.parametrize("mask_codec", ["png", "jpeg", "gray", "h264"])
def test_frame_order_masks_and_timestamps(server, mask_codec):
    masks = encode_frames([create_left_mask(), 255 - create_left_mask()] * 10, mask_codec)
    with open_stream(server, mask_codec=mask_codec, **NAVY_BACKGROUND) as socket:
        for index in range(40):  # every other frame reuses the last mask
            socket.send_frame(PHOTO, b"" if index % 2 else masks[index // 2], timestamp=index * 33_333)
        responses = socket.finish()
    assert [(response["seq"], response["timestamp"]) for response in responses] == [(n, n * 33_333) for n in range(40)]
    assert (
        max_difference(
            [get_side_colors(response) for response in responses], ([[RED, NAVY]] * 2 + [[NAVY, RED]] * 2) * 10
        )
        <= 4
    )
    assert socket.done == {"type": "done", "frames": 40, "dropped": 0}


def test_updates_apply_from_next_frame(server):
    large = encode(create_solid(GREEN, (4000, 3000)), "jpeg")
    changes = [
        (lambda: None, NAVY),
        (lambda: socket.send_image(BACKGROUND, large), GREEN),
        (lambda: socket.send_image(BACKGROUND, large[:2000]), GREEN),
        (lambda: socket.send_text("update", options={"color": "blurple"}), GREEN),
        (lambda: socket.send_text("update", options={"feather": 1}), GREEN),
        (lambda: socket.send_text("update", options={"color": "black"}), BLACK),
        (lambda: socket.send_image(OVERLAY, encode(create_solid(BLUE))), BLUE),
        (lambda: socket.send_image(OVERLAY, b"junk"), BLUE),
        (lambda: socket.send_image(OVERLAY, b""), BLACK),
    ]
    with open_stream(server, **NAVY_BACKGROUND) as socket:
        for change, _ in changes:
            change()
            for _ in range(3):
                socket.send_frame(PHOTO, EMPTY_MASK)
        responses = socket.finish()
    actual = [get_side_colors(response)[0] for response in responses if response["type"] == "frame"]
    assert max_difference(actual, np.repeat([color for _, color in changes], 3, axis=0)) <= 3
    assert [response["about"] for response in responses if response["type"] == "error"] == [
        "background",
        "update",
        "overlay",
    ]


def test_jpeg_output_without_background_is_an_error(server):
    with open_stream(server) as socket:
        socket.send_image(BACKGROUND, b"junk")
        assert socket.receive_message()["code"] == "unsupported_format"
        assert socket.round_trip(PHOTO, HALF_MASK)["code"] == "needs_alpha"


def test_invalid_frame_does_not_end_stream(server):
    with open_stream(server, **NAVY_BACKGROUND) as socket:
        socket.send_frame(PHOTO, HALF_MASK)
        for data, mask in [
            (b"", b""),
            (b"junk", b""),
            (PHOTO[:300], b""),
            (PHOTO, b"junk"),
            (encode(create_solid(0, (5000, 2))), b""),
        ]:
            socket.send_frame(data, mask)
        socket.connection.send(HEADER.pack(1, 0, 0, 77, 0, 500, 0) + b"short")
        socket.send_frame(PHOTO)
        responses = socket.finish()
    assert get_types(responses) == ["frame", *["error"] * 6, "frame"]
    assert [response["seq"] for response in responses] == [0, 1, 2, 3, 4, 5, 77, 6]
    assert max_difference(get_side_colors(responses[-1]), [RED, NAVY]) <= 3


def test_raw_frame_length_error_names_both_lengths(server):
    with open_stream(server, codec="yuv420p", width=65, height=49, **NAVY_BACKGROUND) as socket:
        assert "got 10 bytes, but 65x49 yuv420p takes 4835" in socket.round_trip(bytes(10), HALF_MASK)["detail"]
        assert len(socket.round_trip(bytes(4835), HALF_MASK)["data"]) == 4835


@pytest.mark.parametrize("codec", ["jpeg", "h264", "vp8"])
def test_live_mode_drops_frames_without_breaking_references(server, codec):
    frames = create_ramp_frames(120, (640, 360))
    masks = encode_packets([create_left_mask()] * 120, "h264")
    with open_stream(
        server, codec=codec, mask_codec="h264", output_codec="h264", mode="live", **NAVY_BACKGROUND
    ) as socket:
        for unit, mask in zip(encode_frames(frames, codec), masks, strict=True):
            socket.send_frame(unit, mask)
        responses = socket.finish()
    assert [response["seq"] for response in responses] == list(range(120))
    assert responses[-1]["type"] == "frame"
    assert 0 < get_types(responses).count("dropped") == socket.done["dropped"]
    expected = [[frames[response["seq"], 0, 0], NAVY] for response in responses if response["type"] == "frame"]
    assert max_difference([get_quadrant_colors(image)[:2] for image in decode_frames(responses, "h264")], expected) <= 6
    assert server.get_metric("dropped_frames_total") >= socket.done["dropped"]


def test_dropped_frame_mask_is_reused(server):
    frame = encode(create_solid(RED, (1920, 1080)), "jpeg", quality=98)
    with open_stream(server, mode="live", **NAVY_BACKGROUND) as socket:
        for index in range(60):
            socket.send_frame(frame, {0: EMPTY_MASK, 50: HALF_MASK}.get(index, b""))
        assert max_difference(get_side_colors(socket.finish()[-1]), [RED, NAVY]) <= 3


@pytest.mark.parametrize("codec", ["h264", "vp8", "vp9"])
def test_key_frame_on_request_and_after_corruption(server, codec):
    units = encode_packets([create_noise(seed=index // 100) for index in range(10)], codec, key_frame_interval=8)
    with open_stream(server, codec=codec, **NAVY_BACKGROUND) as socket:
        responses = [socket.round_trip(unit, HALF_MASK) for unit in units[:2]]
        socket.send_text("keyframe")
        responses += [socket.round_trip(unit) for unit in units[2:4]]
        for unit in [units[0][:40], *units[5:]]:
            socket.send_frame(unit)
        responses += socket.finish()
    assert get_types(responses) == [*["frame"] * 4, "error", "keyframe", *["dropped"] * 3, "frame", "frame"]
    assert [response["key"] for response in responses if response["type"] == "frame"] == [
        True,
        False,
        True,
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("codec", ["h264", "vp8", "vp9"])
def test_resolution_change(server, codec):
    units = [unit for size in ((64, 48), (160, 90)) for unit in encode_packets([create_solid(RED, size)] * 2, codec)]
    with open_stream(server, codec=codec) as socket:
        socket.send_image(BACKGROUND, encode(create_solid(NAVY)))
        images = decode_frames([socket.round_trip(unit, HALF_MASK) for unit in units], codec)
    assert [image.shape[:2] for image in images] == [(48, 64)] * 2 + [(90, 160)] * 2
    assert max_difference(get_quadrant_colors(images[-1])[:2], [RED, NAVY]) <= 6


def test_b_frames_are_rejected(server, tmp_path):
    with av.open(write_clip(tmp_path / "in.h264", create_ramp_frames(8))) as clip:
        units = [bytes(packet) for packet in clip.demux() if packet.size]
    with open_stream(server, codec="h264", **NAVY_BACKGROUND) as socket:
        for unit in units:
            socket.send_frame(unit, HALF_MASK)
        responses = socket.finish()
    assert "-bf 0" in responses[0]["detail"]
    assert "frame" not in get_types(responses)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("in.webm", "-c:v libvpx -crf 4 -b:v 5M -live 1 -pix_fmt yuv420p"),
        ("in.webm", "-c:v libvpx-vp9 -crf 4 -deadline realtime -pix_fmt yuv420p"),
        ("in.mkv", "-c:v libx264 -qp 4 -pix_fmt yuv420p"),
        ("in.mp4", "-c:v libx264 -qp 4 -g 10 -pix_fmt yuv420p -movflags frag_keyframe+empty_moov+default_base_moof"),
        ("in.ts", "-c:v libx264 -qp 4 -pix_fmt yuv420p"),
    ],
)
def test_container_split_at_arbitrary_offsets(server, tmp_path, name, settings):
    frames = create_ramp_frames(40)
    data = write_clip(tmp_path / name, frames, settings, inputs="-f lavfi -i sine=d=1.3:r=48000").read_bytes()
    offsets = [0, 1, 3, *sorted(random.Random(0).sample(range(4, len(data)), 60)), len(data)]
    with open_stream(server, codec="container", **NAVY_BACKGROUND) as socket:
        for start, stop in pairwise(offsets):
            socket.send_frame(data[start:stop], b"" if start else HALF_MASK)
        responses = [socket.receive_message() for _ in range(30)]  # these come without waiting for the end
        responses += socket.finish()
    assert [response["seq"] for response in responses] == list(range(40))
    assert max_difference(np.diff([response["timestamp"] for response in responses[1:]]), 33_333) <= 1000
    assert (
        max_difference(
            [get_quadrant_colors(image)[:2] for image in decode_frames(responses, "h264")],
            [[frame[0, 0], NAVY] for frame in frames],
        )
        <= 6
    )


def test_container_first_frame_needs_no_lookahead(server, tmp_path):
    path = write_clip(tmp_path / "in.webm", create_ramp_frames(5), "-c:v libvpx -live 1 -pix_fmt yuv420p")
    with av.open(path) as clip:
        second = [packet.pos for packet in clip.demux()][1]
    with open_stream(server, codec="container", **NAVY_BACKGROUND) as socket:
        assert socket.round_trip(path.read_bytes()[:second], HALF_MASK)["seq"] == 0


def test_invalid_container_ends_stream(server):
    with open_stream(server, codec="container", **NAVY_BACKGROUND) as socket:
        socket.send_frame(b"#EXTM3U\n" * 100)
        assert [message["code"] for message in socket.receive_until_close()] == ["unsupported_format", 1008]


def test_person_matte_without_mask(server):
    needs.require_model("selfie")
    frames, masks = (
        decode_video(needs.require_data(f"clips/webcam_signer_480p{name}.mkv"))[:8] for name in ("", "_mask")
    )
    with open_stream(server, codec="h264", output_codec="png", options={"color": "lime"}) as socket:
        for unit in encode_packets(frames, "h264"):
            socket.send_frame(unit)
        result = decode(socket.finish()[-1]["data"])
    foreground, person = np.abs(result - np.array([0, 255, 0])).max(axis=2) > 60, masks[-1, ..., 0] > 127
    assert (foreground & person).sum() / (foreground | person).sum() > 0.85
