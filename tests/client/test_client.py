import asyncio
import subprocess
import sys
import threading
from contextlib import ExitStack

import numpy as np
import pytest

import mattestream
from mattestream.client import AsyncClient, Client, Dropped, Failed, ServerError, StreamFrame
from tests import needs
from tests.clips import decode_video, encode_packets, ffmpeg, write_clip
from tests.images import (
    BLUE,
    GREEN,
    NAVY,
    RED,
    create_left_mask,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)
from tests.servers import Server, wait_until
from tests.sockets import start_upload


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


def test_image_from_path_bytes_or_array(client, tmp_path):
    (path := tmp_path / "photo.png").write_bytes(encode(create_solid(RED)))
    for image, mask in [
        (path, create_left_mask()),
        (str(path), create_left_mask() > 0),
        (path.read_bytes(), create_left_mask() / 255),
        (create_solid(RED), encode(create_left_mask())),
    ]:
        result = client.composite(image, mask=mask, color=NAVY, roi=(0, 0, 64, 24), invert=False)
        assert (result.format, max_difference(get_quadrant_colors(result.array()), [RED, NAVY, RED, RED])) == ("png", 0)


@pytest.mark.parametrize(("dtype", "full_scale"), [("u2", 65535), ("f4", 1), ("f8", 255), ("i8", 255)])
def test_array_is_quantized_as_in_the_python_api(client, dtype, full_scale):
    mask = np.tile(np.linspace(0, full_scale, 64), (48, 1)).astype(dtype)
    matte = client.composite(create_solid(RED), mask=mask, result="matte").array()
    assert max_difference(matte, np.linspace(0, 255, 64).round()) <= 1
    assert np.array_equal(matte, mattestream.composite_image(create_solid(RED), mask=mask, result="matte"))


def test_rejection_has_the_server_detail_and_leaves_no_file(client, tmp_path):
    with pytest.raises(ServerError, match="video: ") as caught:
        client.video(b"junk", tmp_path / "out.mp4", color="red")
    assert (caught.value.status, caught.value.code, list(tmp_path.iterdir())) == (415, "unsupported_format", [])


def test_async_client_composites_images_videos_and_streams(server, tmp_path):
    clip, options = write_clip(tmp_path / "in.mp4", [create_solid(RED)] * 2), {"background": create_solid(NAVY)}

    async def run_all():
        async with (
            AsyncClient(server.url) as client,
            client.stream("rgb24", mask_codec="gray", size=(64, 48), **options) as stream,
        ):
            image = await client.composite(create_solid(RED), mask=create_left_mask(), **options)
            video = await client.video(clip, tmp_path / "out.webm", mask=create_left_mask(), **options)
            frames = [
                frame.array()
                async for frame in stream.map([(create_solid(RED), create_left_mask()), create_solid(RED)])
            ]
        return [image.array(), *decode_video(video), *frames]

    assert max_difference([get_quadrant_colors(image)[:2] for image in asyncio.run(run_all())], [[RED, NAVY]] * 5) <= 4


def test_a_container_stream_is_numbered_by_the_server(client, tmp_path):
    data = write_clip(tmp_path / "in.webm", [create_solid(RED)] * 9, "-c:v libvpx -pix_fmt yuv420p").read_bytes()
    with client.stream("container", output_codec="png", color="navy") as stream:
        results = list(
            stream.map((data[offset : offset + 99], create_left_mask()) for offset in range(0, len(data), 99))
        )
    assert [result.seq for result in results] == list(range(9))


def test_unclosed_client_exits_cleanly(server):
    program = f"""
import itertools
import mattestream
import numpy as np
from mattestream.client import Client
with Client("{server.url}").stream(color="red") as stream:
    for result in stream.map(itertools.repeat(("samples/photo.jpg", "samples/mask.png"))):
        break
print(result.seq)
"""
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=needs.ROOT, capture_output=True, text=True, timeout=60
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, "0\n", "")


def test_503_is_retried_and_401_is_not():
    with (
        Server(max_requests=1, api_key="key") as server,
        Client(server.url, api_key="key") as client,
        ExitStack() as holder,
    ):
        holder.enter_context(start_upload(server, headers="Authorization: Bearer key\r\n"))
        wait_until(lambda: server.get_metric("admitted"))
        threading.Thread(
            target=lambda: wait_until(lambda: server.get_metric("requests_total", status="503")) and holder.close()
        ).start()
        assert client.composite(create_solid(RED), mask=create_left_mask()).format == "png"
        assert server.get_metric("requests_total", status="503") <= 2
        with (
            Client(server.url, api_key="no") as unauthorized_client,
            pytest.raises(ServerError, match="api_key"),
            unauthorized_client.stream(),
        ):
            pass


@pytest.mark.parametrize(("codec", "stop"), [("png", "terminate"), ("png", "kill"), ("h264", "kill")])
def test_a_stream_survives_a_restart_with_its_state_and_loses_no_frame(codec, stop):
    frames = [create_solid((4 * index,) * 3) for index in range(60)]
    units = encode_packets(frames, "h264", key_frame_interval=25) if codec == "h264" else frames
    with (
        Server() as first,
        Client(first.url) as client,
        client.stream(codec, output_codec="png", color="navy") as stream,
    ):
        stream.send(units[0], create_left_mask())
        stream.set_background(create_solid(GREEN))
        stream.set_background(b"corrupt")
        stream.update(invert=True)
        for unit in units[1:30]:
            stream.send(unit)
        responses = [stream.receive() for _ in range(31)]
        first.process.suspend()
        for index in range(30, 60):
            if index == 45:
                stream.update(color="#1e28dc")
            stream.send(units[index])
        getattr(first.process, stop)()
        first.process.resume()
        first.process.wait()
        with Server(port=first.port):
            stream.end()
            responses += stream
    results = [response for response in responses if isinstance(response, StreamFrame)]
    assert [response.about for response in responses if isinstance(response, Failed)] == ["background"]
    assert [result.seq for result in results] == list(range(60))
    expected = [[GREEN if index < 45 else BLUE, frames[index][0, 0]] for index in range(1, 60)]
    assert max_difference([get_quadrant_colors(result.array())[:2] for result in results[1:]], expected) <= 3


def test_live_stream_reports_frames_dropped_by_a_restart():
    with Server() as first, Client(first.url) as client, client.stream("png", mode="live", color="navy") as stream:
        first.process.suspend()
        stream.send(create_solid(RED), create_left_mask())
        first.process.kill()
        assert stream.receive() == Dropped(0, "reconnected")
        with Server(port=first.port):
            stream.send(create_solid(RED))
            assert max_difference(get_quadrant_colors(stream.receive().array())[:2], [RED, NAVY]) == 0


def run_example(name, *arguments):
    return subprocess.check_output([sys.executable, f"examples/{name}.py", *arguments], cwd=needs.ROOT)


def test_image_example(server, tmp_path):
    run_example(
        "still", server.url, "samples/photo.jpg", "samples/mask.png", "samples/background.jpg", tmp_path / "out.jpg"
    )
    result, scene = (
        decode(path.read_bytes()) for path in (tmp_path / "out.jpg", needs.ROOT / "samples/background.jpg")
    )
    assert max_difference(result[:50], scene[:50]) <= 6


def test_the_file_and_live_examples(server, tmp_path):
    needs.require_model("selfie")
    ffmpeg("-i", needs.require_data("clips/webcam_signer_480p.mkv"), "-frames:v 10", clip := tmp_path / "in.mp4")
    run_example("file", server.url, clip, tmp_path / "out.mp4")
    before, after = (
        np.abs(np.diff(decode_video(path)[:, :, :150].astype(int), axis=2)).mean()
        for path in (clip, tmp_path / "out.mp4")
    )
    assert after < before / 2
    (live := tmp_path / "live.h264").write_bytes(run_example("live", server.url, clip))
    assert max_difference(decode_video(live)[-1, :100, :100], NAVY) <= 4
