"""Fixtures that send the same work through each interface in turn."""

from functools import partial

import pytest
from click.testing import CliRunner

from mattestream.cli import app
from tests.clips import ffmpeg
from tests.images import decode
from tests.servers import create_environment
from tests.sockets import BACKGROUND, OVERLAY, open_stream


@pytest.fixture
def command_line(tmp_path_factory, monkeypatch):
    """`mattestream run` in this process, on REST's field names. Returns the path of the result."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name, value in create_environment().items():
        monkeypatch.setenv(name, value)

    def run(**parts):
        inputs, outputs = (tmp_path_factory.mktemp(name) for name in ("in", "out"))
        arguments = ["run", "-o", str(outputs)]
        for name, part in parts.items():
            flag = f"--{name.replace('_', '-')}"
            if isinstance(part, bytes):
                (inputs / name).write_bytes(part)
                part = inputs / name
            arguments.append(str(part) if name in ("image", "video") else flag if part is True else f"{flag}={part}")
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        (path,) = outputs.glob("[!.]*")
        return path

    return run


@pytest.fixture(params=["rest", "stream", "command line"])
def composite(request, server, command_line):
    """Composites one image, and returns the file's bytes."""

    def rest(**parts):
        response = server.post("composite", **parts)
        assert response.status_code == 200, response.text
        return response.content

    def send_to_stream(image, format, mask=b"", background=None, overlay=None, **options):
        with open_stream(server, output_codec=format, options=options) as socket:
            for kind, data in ((BACKGROUND, background), (OVERLAY, overlay)):
                if data:
                    socket.send_image(kind, data)
            response = socket.round_trip(image, mask)
        assert response["type"] == "frame", response
        return response["data"]

    interfaces = {
        "rest": rest,
        "stream": send_to_stream,
        "command line": lambda **parts: command_line(**parts).read_bytes(),
    }
    return lambda format="png", **parts: interfaces[request.param](format=format, **parts)


@pytest.fixture
def pixels(composite):
    return lambda mode="RGB", **parts: decode(composite(**parts), mode)


def _post_video(server, directory, **parts):
    response = server.post("videos", **parts)
    assert response.status_code == 200, response.text
    path = directory / response.headers["content-disposition"].split('"')[1]
    path.write_bytes(response.content)
    return path


def _stream_video(server, directory, video, mask=b"", background=None, **options):
    live = directory / "live.mkv"
    ffmpeg("-i", video, "-c copy", live)
    with open_stream(server, codec="container", options=options) as socket:
        if background:
            socket.send_image(BACKGROUND, background)
        socket.send_frame(live.read_bytes(), mask)
        (path := directory / "result.h264").write_bytes(b"".join(response["data"] for response in socket.finish()))
    return path


@pytest.fixture(params=["rest", "command line"])
def video(request, server, tmp_path, command_line):
    """Composites a video file, and returns the path of the result."""
    interface = partial(_post_video, server, tmp_path) if request.param == "rest" else command_line
    return lambda clip, **parts: interface(video=clip, **parts)


@pytest.fixture(params=["rest", "stream", "command line"])
def footage(request, server, tmp_path, command_line):
    """As `video`, for what a live stream can do too."""
    interfaces = {"rest": partial(_post_video, server, tmp_path), "stream": partial(_stream_video, server, tmp_path)}
    return lambda clip, **parts: interfaces.get(request.param, command_line)(video=clip, **parts)
