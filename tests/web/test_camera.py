import json
import re

import av
import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from mattestream import wire
from tests.images import create_quadrants, decode, encode
from tests.servers import Server
from tests.web.proxy import run_proxy
from tests.web.support import AMBER, BLUE, GRAY, INSECURE_HOST, KEY, SIZE, decode_frames, is_cut_out

NO_WEBCODECS = "delete window.VideoEncoder; delete window.VideoDecoder; delete window.MediaStreamTrackProcessor;"
NO_H264 = """
    const ask = VideoEncoder.isConfigSupported;
    VideoEncoder.isConfigSupported = async (config) => config.codec.startsWith("avc") ? {} : ask(config);
"""
CANVAS_CAMERA = """navigator.mediaDevices.getUserMedia = async () => {
    const context = document.createElement("canvas").getContext("2d");
    window.cameraTimer = setInterval(() => context.fillRect(0, 0, 300, 150), 100);
    return context.canvas.captureStream();
};"""
BROKEN_DECODERS = "VideoDecoder.prototype.decode = () => { throw new DOMException('broken', 'EncodingError'); };"


def record_sent_messages(tab):
    sent = []
    tab.page.on("websocket", lambda socket: socket.on("framesent", lambda message: sent.append(message)))
    return sent


def measure_sharpness(image, region):
    return np.abs(cv2.Laplacian(image[..., 1].astype(np.float32), -1, ksize=5))[region].mean()


@pytest.mark.parametrize(
    ("script", "codec"), [("", "h264"), (NO_H264, "vp9"), (NO_WEBCODECS, "jpeg")], ids=["h264", "vp9", "jpeg"]
)
def test_color_background(open_page, server, footage, script, codec):
    tab = open_page(server.url, script=script)
    sent = record_sent_messages(tab)
    tab.start_camera()
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    original = tab.wait_for_image(lambda image: footage.has_background(footage.average, image), "before")
    assert json.loads(sent[0]).items() >= {"type": "start", "codec": codec, "mode": "live"}.items()

    tab.get_button("Amber").click()
    image = tab.wait_for_image(lambda image: footage.has_background(AMBER, image))
    # A wrong color matrix shows most in the green of the purple shirt.
    shirt = footage.people & (footage.average[..., 2] > footage.average[..., 1] + 40)
    assert np.median(image[shirt, 1]) == pytest.approx(np.median(original[shirt, 1]), abs=5)
    expect(tab.page.get_by_role("definition")).to_have_text([re.compile(r"^\d+\.\d$"), re.compile(r"^\d+ ms$")])
    expect(tab.notice).to_have_text("")


def test_codec_fallback(open_page, server, footage):
    tab = open_page(server.url, script=BROKEN_DECODERS)
    tab.start_camera()
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    expect(tab.status).to_contain_text("JPEG")


def test_image_background_blur_and_snapshot(tab, footage):
    tab.start_camera()
    tab.upload_background(encode(create_quadrants(SIZE)))
    tab.wait_for_image(lambda image: footage.has_background(create_quadrants(SIZE), image))
    assert footage.has_background(create_quadrants(SIZE), decode(tab.download_result().path().read_bytes()))

    def is_blurred(image):
        has_original_colors = np.abs(image[..., :3] - footage.average)[footage.background_region].mean() < 30
        is_soft = (
            measure_sharpness(image, footage.background_region)
            < measure_sharpness(footage.average, footage.background_region) / 3
        )
        return has_original_colors and is_soft and footage.keeps_people(image)

    tab.get_radio("Blur").check()
    tab.wait_for_image(is_blurred)
    tab.get_radio("Picture").check()
    tab.wait_for_image(lambda image: footage.has_background(create_quadrants(SIZE), image))


def test_invalid_background_falls_back_to_gray(tab, footage):
    tab.upload_background(b"not an image")
    tab.start_camera()
    expect(tab.notice).to_contain_text("background picture")
    tab.wait_for_image(lambda image: footage.has_background(GRAY, image))
    tab.get_radio("Color").check()
    expect(tab.notice).to_have_text("")


def test_missing_backdrop_hides_both_panes(tab, footage):
    tab.start_camera()
    tab.wait_for_image()
    tab.get_radio("Green screen").check()
    expect(tab.notice).to_contain_text("No plain backdrop was found")
    assert tab.shows_no_result()
    assert tab.read_pixels("before") is None

    tab.get_radio("Person").check()
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    expect(tab.notice).to_have_text("")


def test_transparent_stream_recording_and_stop(open_page, server, footage):
    tab = open_page(server.url, permissions=["camera", "microphone"])
    tab.get_radio("Transparent").check()
    tab.start_camera()
    tab.wait_for_image(lambda image: is_cut_out(footage, image))
    expect(tab.page.get_by_label("The result")).to_have_css("scale", "-1 1")
    tab.get_radio("Color").check()
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))

    track = tab.page.evaluate_handle("document.querySelector('#before video').srcObject.getTracks()[0]")
    tab.page.get_by_label("Record with the microphone").check()
    tab.get_button("Record").click()
    expect(tab.page.locator("#record")).to_have_text(re.compile(r"Stop 0:(0[2-9]|[1-5])"))
    with tab.page.expect_download() as started:
        tab.get_button("Stop camera").click()
    assert track.evaluate("track => track.readyState") == "ended"
    assert tab.shows_no_result()
    assert started.value.suggested_filename == "camera-mattestream.webm"
    assert footage.replaces_background(BLUE, decode_frames(started.value.path())[-1])
    with av.open(started.value.path()) as recording:
        assert recording.streams.audio


def test_status_reports_suspended_server_and_stalled_camera(open_page, server, footage):
    tab = open_page(server.url, script=CANVAS_CAMERA)
    tab.start_camera()
    expect(tab.page.locator("#meter")).to_be_visible()
    server.process.suspend()
    try:
        expect(tab.status).to_have_text("Waiting for the server…", timeout=10_000)
        expect(tab.page.locator("#meter")).to_be_hidden()
    finally:
        server.process.resume()
    expect(tab.status).to_contain_text("Live")
    tab.page.evaluate("clearInterval(window.cameraTimer)")
    expect(tab.status).to_have_text("Waiting for the camera…", timeout=10_000)


def test_deleted_background_file_does_not_close_stream(tab, footage, tmp_path):
    (path := tmp_path / "background.png").write_bytes(encode(create_quadrants(SIZE)))
    tab.upload_background(path)
    path.unlink()
    tab.start_camera()
    expect(tab.notice).to_contain_text("background picture was moved, changed or deleted")
    tab.wait_for_image(lambda image: footage.has_background(GRAY, image))


@pytest.mark.parametrize(
    ("mode", "message"), [("rewrite_host", "keep the Host header"), ("block_upgrade", "let WebSockets through")]
)
def test_misconfigured_proxy_message(open_page, server, mode, message):
    with run_proxy(server.port, mode) as url:
        tab = open_page(url)
        tab.start_camera()
        expect(tab.notice).to_contain_text(message)
        expect(tab.status).to_have_text("Paused")
        expect(tab.get_button("Retry")).to_be_visible()
        tab.page.close()


def test_stalled_server_bounds_frames_in_flight_and_times_out(open_page, server):
    tab, frames, sockets = open_page(server.url), [], []

    def stall(socket):
        def receive(message):
            if isinstance(message, bytes):
                frames.append(wire.Header.of(message))
            elif json.loads(message)["type"] == "start":
                socket.send('{"type": "ready"}')

        sockets.append(socket)
        socket.on_message(receive)

    tab.page.route_web_socket(server.stream_url, stall)
    tab.page.clock.install()
    tab.page.reload()
    tab.start_camera()
    tab.wait_until(lambda: len(frames) >= 5)
    tab.page.wait_for_timeout(1000)  # ten more camera frames
    assert len(frames) <= 7  # the window, and the frames that were in the encoder

    tab.page.clock.run_for(2000)
    assert tab.status.inner_text().startswith("Waiting for the")
    tab.page.clock.fast_forward(20_000)
    tab.wait_until(lambda: len(sockets) == 2)


def test_denied_camera_message(open_page, server):
    tab = open_page(server.url, permissions=[])
    tab.start_camera()
    expect(tab.notice).to_contain_text("The camera was refused")
    expect(tab.get_button("Start camera")).to_be_enabled()
    assert tab.shows_no_result()


def test_insecure_context_message(open_page, server_with_key):
    # Without a key, the server rejects this Host.
    tab = open_page(f"http://{INSECURE_HOST}:{server_with_key.port}", permissions=[])
    tab.start_camera()
    expect(tab.notice).to_contain_text("HTTPS")


def test_each_key_submission_reconnects_and_reports(open_page, server_with_key, footage):
    tab, sockets = open_page(server_with_key.url), []
    tab.page.on("websocket", lambda socket: sockets.append(socket))
    tab.start_camera()
    expect(tab.notice).to_contain_text("API key is missing or wrong")
    for socket_count in (2, 3):
        tab.enter_key("wrong")
        tab.wait_until(lambda count=socket_count: len(sockets) == count)
        expect(tab.page.get_by_text("The server rejected this key.")).to_be_visible()
        expect(tab.notice).to_contain_text("API key is missing or wrong")
    assert tab.shows_no_result()

    tab.enter_key(KEY)
    tab.wait_for_image(lambda image: footage.has_background(BLUE, image))
    expect(tab.page.get_by_text("The server accepts this key.")).to_be_visible()
    expect(tab.notice).to_have_text("")


def test_recovery_from_missing_model_and_server_restart(open_page, footage, tmp_path):
    with Server(model_directory=tmp_path, env={"HF_HOME": str(tmp_path)}) as first:
        tab = open_page(first.url)
        tab.upload_background(encode(create_quadrants(SIZE)))
        tab.start_camera()
        expect(tab.notice).to_contain_text("model is still downloading, or is missing")
        assert tab.shows_no_result()

    expect(tab.notice).to_contain_text("connection to the server was lost")
    assert tab.shows_no_result()

    with Server(port=first.port, max_message_bytes="1MiB"):
        tab.wait_for_image(lambda image: footage.has_background(create_quadrants(SIZE), image))
        expect(tab.notice).to_have_text("")

        (tmp_path / "large.png").write_bytes(bytes(8 << 20))
        tab.page.get_by_label("Background picture").set_input_files(tmp_path / "large.png")
        expect(tab.notice).to_contain_text("background picture is too large")
        tab.wait_for_image(lambda image: footage.has_background(GRAY, image))

    expect(tab.notice).to_contain_text("connection to the server was lost")
    assert tab.shows_no_result()
