"""Network sources and destinations, against FFmpeg and plain sockets on loopback."""

import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from mattestream import Problem
from mattestream.media.live.urls import redact_url
from tests.clips import decode_video, ffmpeg, get_frame_times, get_track
from tests.images import NAVY, max_difference
from tests.live.support import (
    FRAME_COUNT,
    MASKED,
    assert_replaced_and_in_sync,
    find_free_port,
    run_ffmpeg,
    write_indexed_clip,
)
from tests.needs import require_program
from tests.servers import wait_until


def wait_until_bound(process_id, port):
    wait_until(lambda: any(each.laddr.port == port for each in psutil.Process(process_id).net_connections()), 60)


def count_frames(stream):
    stream.wait(0)  # raises the stream's error
    return (stats := stream.get_stats())["frames"] + stats["dropped"]


def test_source_reconnects_with_another_size(engine, clip, tmp_path):
    ffmpeg("-i", clip, "-vn -c copy", audio_only := tmp_path / "audio.ts")
    clips, output = [clip, audio_only, write_indexed_clip(tmp_path / "large.ts", (128, 96))], tmp_path / "out.mkv"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        with engine.open_live(f"tcp://127.0.0.1:{listener.getsockname()[1]}", output, **MASKED) as stream:
            for path in clips:
                with listener.accept()[0] as connection:
                    connection.sendall(path.read_bytes())
            wait_until(lambda: count_frames(stream) == 2 * FRAME_COUNT)
    assert stream.get_stats()["reconnects"] == 1
    assert len(assert_replaced_and_in_sync(output)) == 2
    assert get_frame_times(output)[-1] == pytest.approx(3.9, abs=0.05)


def test_udp_source_joined_in_mid_stream(engine, clip, tmp_path):
    url, output = f"udp://127.0.0.1:{find_free_port(socket.SOCK_DGRAM)}", tmp_path / "out.ts"
    with (
        run_ffmpeg("-re -stream_loop -1 -i", clip, f"-c copy -f mpegts {url}?pkt_size=1316"),
        engine.open_live(f"{url}?localaddr=127.0.0.1", output, **MASKED) as stream,
    ):
        wait_until(lambda: count_frames(stream) > FRAME_COUNT, 60)
    assert max_difference(decode_video(output)[:, :, 40:], NAVY) < 12
    assert get_track(output, "audio")


@pytest.mark.parametrize(
    ("scheme", "listen_options"), [("rtmp", "-listen 1"), ("rtsp", "-rtsp_flags listen"), ("tcp", "-listen 1")]
)
def test_network_destination(run_live, clip, tmp_path, scheme, listen_options):
    port, output = find_free_port(), tmp_path / "received.mkv"
    url = f"{scheme}://127.0.0.1:{port}" + ("" if scheme == "tcp" else "/live/key")
    with run_ffmpeg(listen_options, "-i", url, "-c copy", output) as receiver:
        wait_until_bound(receiver.pid, port)
        run_live(clip, url, **MASKED)
        receiver.wait(60)
    assert max_difference(decode_video(output)[:, :, 40:], NAVY) < 12
    assert get_track(output, "audio")["codec_name"] == "aac"


def test_rtmp_source_ends_without_reconnection(run_live, clip, tmp_path):
    port, output = find_free_port(), tmp_path / "out.flv"
    url = f"rtmp://127.0.0.1:{port}/live/key"
    with run_ffmpeg("-re -i", clip, "-c copy -f flv -listen 1", url) as sender:
        wait_until_bound(sender.pid, port)
        run_live(url, output, reconnect_timeout=0, **MASKED)
    assert_replaced_and_in_sync(output)


@contextmanager
def serve_directory(directory, tls_context=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@pytest.fixture
def http_url(tmp_path):
    with serve_directory(tmp_path) as port:
        yield f"http://127.0.0.1:{port}"


def test_https_source_verifies_certificate(run_live, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(
        [require_program("openssl"), *request, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    write_indexed_clip(tmp_path / "clip.mkv")
    with serve_directory(tmp_path, context) as port:
        arguments = f"https://localhost:{port}/clip.mkv", tmp_path / "out.ts"
        with pytest.raises(Problem, match="cannot read video"):
            run_live(*arguments, reconnect_timeout=0, **MASKED)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert run_live(*arguments, reconnect_timeout=0, **MASKED)["frames"] > 0


@pytest.mark.parametrize("name", ["clip.mkv", "clip.m3u8"])
def test_http_recording_plays_once(run_live, http_url, tmp_path, name):
    write_indexed_clip(tmp_path / name)
    stats = run_live(f"{http_url}/{name}", tmp_path / "out.mov", **MASKED)
    assert (stats["frames"] + stats["dropped"], stats["reconnects"]) == (FRAME_COUNT, 0)
    assert_replaced_and_in_sync(tmp_path / "out.mov")


def test_playlist_cannot_open_local_file(run_live, http_url, clip, tmp_path):
    lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:2", "#EXTINF:2,", Path(clip).as_uri(), "#EXT-X-ENDLIST"]
    (tmp_path / "list.m3u8").write_text("\n".join(lines))
    with pytest.raises(Problem, match="cannot read video"):
        run_live(f"{http_url}/list.m3u8", tmp_path / "out.ts", reconnect_timeout=0, **MASKED)
    assert not (tmp_path / "out.ts").exists()


def test_unreachable_destination_is_reported_without_stream_key(run_live, clip):
    with pytest.raises(Problem, match=r"cannot write to rtmp://127.0.0.1:\d+: Connection refused\.$"):
        run_live(clip, f"rtmp://127.0.0.1:{find_free_port()}/live/secret", **MASKED)


@pytest.mark.parametrize(
    "url", ["rtsp://u:secret@localhost/a", "rtsp://u:secret/x@localhost/a", "https://localhost?key=secret"]
)
def test_redact_url(url):
    assert "secret" not in redact_url(url)
