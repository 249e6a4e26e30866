"""The paths that the client reads and writes."""

import asyncio
import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from mattestream.client import AsyncClient, Client, Picture, ServerError, StreamFrame
from mattestream.errors import InvalidOptionError
from tests.clips import decode_video, get_track, write_clip
from tests.images import NAVY, RED, create_left_mask, create_solid, encode, get_quadrant_colors, max_difference

OPTIONS = {"mask": create_left_mask(), "color": "navy"}


@pytest.fixture(params=["sync", "async"])
def call(request, server):
    def call_sync(method, *arguments, **options):
        with Client(server.url) as client:
            return getattr(client, method)(*arguments, **options)

    async def call_async(method, *arguments, **options):
        async with AsyncClient(server.url) as client:
            return await getattr(client, method)(*arguments, **options)

    return call_sync if request.param == "sync" else lambda *args, **options: asyncio.run(call_async(*args, **options))


def test_save_converts_to_the_format_of_the_extension(call, tmp_path):
    result = call("composite", create_solid(RED), **OPTIONS)
    for name, expected in {"x.JPG": "JPEG", "x.webp": "WEBP", "x.tif": "TIFF", "x.png": "PNG", "x": "PNG"}.items():
        result.save(tmp_path / name)
        with Image.open(tmp_path / name) as image:
            assert image.format == expected
            assert max_difference([image.getpixel((x, 24)) for x in (8, 56)], [RED, NAVY]) <= 4
    assert (tmp_path / "x.png").read_bytes() == result.data


def test_save_keeps_the_profile_and_density(tmp_path):
    Picture(encode(create_solid(RED), icc_profile=b"profile", dpi=(300, 300)), "png").save(tmp_path / "x.jpg")
    with Image.open(tmp_path / "x.jpg") as image:
        assert (image.info["icc_profile"], image.info["dpi"]) == (b"profile", (300, 300))


@pytest.mark.parametrize("name", ["x.jpg", "x.bmp", "x.mp4", "x.xyz"])
def test_save_rejects_an_extension_that_cannot_store_the_result(tmp_path, name):
    with pytest.raises(InvalidOptionError, match=name[1:]):
        Picture(encode(create_solid((*RED, 128))), "png").save(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_stream_frames_save_as_images_or_raw_data(tmp_path):
    StreamFrame(create_solid(RED).tobytes(), "rgb24", 0, 0, True, (64, 48)).save(tmp_path / "x.png")
    assert Image.open(io.BytesIO((tmp_path / "x.png").read_bytes())).getpixel((0, 0)) == RED
    packet = StreamFrame(b"packet", "vp8", 0, 0, True, None)
    packet.save(tmp_path / "x.vp8")
    assert (tmp_path / "x.vp8").read_bytes() == b"packet"
    with pytest.raises(InvalidOptionError, match="vp8"):
        packet.save(tmp_path / "x.jpg")


def test_video_extension_must_match_the_format(call, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [create_solid(RED)] * 2)
    for name, options in (("out.avi", {}), ("out.avi", {"format": "mp4"}), ("out.mp4", {"format": "webm"})):
        with pytest.raises(InvalidOptionError, match=name[3:]):
            call("video", clip, tmp_path / name, **OPTIONS, **options)
    assert list(tmp_path.iterdir()) == [clip]
    assert get_track(call("video", clip, tmp_path / "out.WEBM", **OPTIONS, format=None))["codec_name"] == "vp9"


def test_video_streams_from_and_to_fifos(call, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", [create_solid(RED)] * 2)
    os.mkfifo(source := tmp_path / "in")
    os.mkfifo(output := tmp_path / "out.mp4")
    with ThreadPoolExecutor() as threads:
        threads.submit(source.write_bytes, clip.read_bytes())
        result = threads.submit(output.read_bytes)
        call("video", source, output, **OPTIONS)
    clip.write_bytes(result.result())
    assert max_difference([get_quadrant_colors(frame)[:2] for frame in decode_video(clip)], [[RED, NAVY]] * 2) <= 4
    assert output.is_fifo()


def test_one_writer_may_fill_several_fifos_in_any_order(call, tmp_path):
    contents = {
        "mask": encode(create_left_mask((640, 480)), "bmp"),
        "image": encode(create_solid(RED, (640, 480)), "bmp"),
    }
    for name in contents:
        os.mkfifo(tmp_path / name)
    with ThreadPoolExecutor(1) as writer:
        for name, data in contents.items():
            writer.submit((tmp_path / name).write_bytes, data)
        result = call("composite", tmp_path / "image", mask=tmp_path / "mask", color="navy")
    assert max_difference(get_quadrant_colors(result.array())[:2], [RED, NAVY]) == 0


def test_unconnected_fifo_and_device_are_rejected(call, tmp_path, monkeypatch):
    monkeypatch.setattr("mattestream.temporary_files.PIPE_OPEN_TIMEOUT", 0.05)
    os.mkfifo(fifo := tmp_path / "fifo")
    with pytest.raises(OSError, match="No process wrote"):
        call("composite", fifo)
    with pytest.raises(OSError, match="No process reads"):
        call("video", b"video", fifo)
    with pytest.raises(OSError, match="Not a regular file"):
        call("composite", os.devnull)


def test_output_is_atomic_without_o_tmpfile(call, tmp_path, monkeypatch):
    monkeypatch.delattr("os.O_TMPFILE", raising=False)
    clip = write_clip(tmp_path / "clip.mp4", [create_solid(RED)] * 2)
    call("video", clip, clip, **OPTIONS)
    with pytest.raises(ServerError, match="video: "):
        call("video", b"junk", clip, **OPTIONS)
    assert list(tmp_path.iterdir()) == [clip]
    assert max_difference(get_quadrant_colors(decode_video(clip)[1])[:2], [RED, NAVY]) <= 4
