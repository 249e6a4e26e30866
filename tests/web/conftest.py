"""Chromium, with a real clip for a camera."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import needs
from tests.servers import Server
from tests.web.support import INSECURE_HOST, KEY, SIZE, Footage, Tab, convert_file, decode_frames

expect.set_options(timeout=30_000)

_DOWNSAMPLE = "-vf", f"trim=end_frame=15,framestep=3,scale={SIZE[0]}:{SIZE[1]},setpts=N/10/TB", "-r", "10"


@pytest.fixture(scope="package")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("web")


@pytest.fixture(scope="package")
def clip(directory):
    return convert_file(needs.require_data("clips/webcam_two_720p.mp4"), directory / "call.mp4", *_DOWNSAMPLE)


@pytest.fixture(scope="package")
def photo(clip, directory):
    return convert_file(clip, directory / "call.jpg", "-frames:v", "1", "-q:v", "2")


@pytest.fixture(scope="package")
def green_screen(directory):
    return convert_file(
        needs.require_data("clips/greenscreen_audio_192p.mp4"), directory / "screen.png", "-frames:v", "1"
    )


@pytest.fixture(scope="package")
def footage(clip, directory):
    needs.require_model("selfie")
    needs.require_model("modnet")
    masks = convert_file(
        needs.require_data("clips/webcam_two_720p_mask.mkv"), directory / "mask.mkv", *_DOWNSAMPLE, "-c:v", "ffv1"
    )
    return Footage.from_frames(decode_frames(clip), decode_frames(masks, "gray"))


@pytest.fixture(scope="package")
def server_with_key():
    with Server(api_key=KEY) as running:
        yield running


@pytest.fixture(scope="module")  # Playwright runs an event loop in this thread until it stops
def browser(clip, directory):
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={convert_file(clip, directory / 'camera.y4m')}",
        "--deny-permission-prompts",
        f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
        "--allow-loopback-in-peer-connection",
        "--disable-features=WebRtcHideLocalIpsWithMdns",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-gpu",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs.require_program("chromium"), args=flags)


@pytest.fixture
def open_page(browser):
    """Opens a page. No page may throw, break its security policy, or send a request to an unexpected origin."""
    contexts, violations = [], []

    def open_tab(url, *, script="", other_origin=None, permissions=("camera",), **settings):
        def check_origin(request):
            address = urlsplit(request.url.removeprefix("blob:"))
            if address.scheme != "data" and address.netloc not in (urlsplit(url).netloc, other_origin):
                violations.append(request.url)

        def check_policy(message):
            if "Content Security Policy" in message.text:
                violations.append(message.text)

        contexts.append(browser.new_context(permissions=permissions, **settings))
        page = contexts[-1].new_page()
        page.on("request", check_origin)
        page.on("websocket", check_origin)
        page.on("console", check_policy)
        page.on("pageerror", lambda error: violations.append(error))
        page.add_init_script(script)
        page.goto(url)
        return Tab(page)

    yield open_tab
    for context in contexts:
        context.close()
    assert violations == []


@pytest.fixture
def tab(open_page, server):
    return open_page(server.url)
