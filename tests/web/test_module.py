"""The ES module, used by a page on another origin."""

import re
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler

import cv2
import pytest

from tests.images import NAVY
from tests.needs import ROOT
from tests.servers import Server
from tests.web.proxy import run_http_server
from tests.web.support import SIZE

# The far end of the call, in the same page.
CALLEE = """
    const callee = new RTCPeerConnection();
    callee.ontrack = ({ track }) => {
        Object.assign(document.querySelector("video"), { srcObject: new MediaStream([track]), muted: true }).play();
    };
    const isLoopback = (candidate) => candidate?.address === "127.0.0.1";
    callee.onicecandidate = ({ candidate }) => isLoopback(candidate) && signaling.onCandidate(candidate);
    window.signaling = {
        sendCandidate: (candidate) => isLoopback(candidate) && callee.addIceCandidate(candidate),
        async sendOffer(offer) {
            await callee.setRemoteDescription(offer);
            await callee.setLocalDescription();
            return callee.localDescription;
        },
    };
"""
GET_FAILURE = """async (server) => {
    const { BackgroundProcessor } = await import("./mattestream.js");
    const [camera] = (await navigator.mediaDevices.getUserMedia({ video: true })).getVideoTracks();
    const processor = new BackgroundProcessor(camera, { server, options: { blur: 20 } });
    while (processor.state !== "failed") await new Promise((resolve) => processor.addEventListener("change", resolve));
    const { code } = processor.error;
    processor.stop();
    return [code, processor.track.readyState, camera.readyState];
}"""


@pytest.fixture
def origin(tmp_path):
    (tmp_path / "index.html").write_text('<link rel="icon" href="data:,"><div id="after"><video></video></div>')
    with run_http_server(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        yield url


def test_documented_webrtc_call(open_page, origin, footage):
    (code,) = re.findall(r"```js\n(.*?)```", (ROOT / "docs/browser.md").read_text(), re.DOTALL)
    assert len(code.splitlines()) <= 10
    with Server(allowed_origins=origin) as server:
        address = f"127.0.0.1:{server.port}"
        tab = open_page(origin, script=CALLEE, other_origin=address)
        tab.page.add_script_tag(content=code.replace("127.0.0.1:8000", address), type="module")
        # WebRTC lowers the resolution under load.
        tab.wait_for_image(lambda image: footage.has_background(NAVY, cv2.resize(image, SIZE)))


def test_unlisted_origin_is_rejected(open_page, origin, server, tmp_path):
    tab = open_page(origin, other_origin=f"127.0.0.1:{server.port}")
    assert not tab.page.evaluate("url => import(url).then(Boolean, () => false)", f"{server.url}/web/mattestream.js")

    shutil.copy(ROOT / "service/mattestream/web/mattestream.js", tmp_path)
    assert tab.page.evaluate(GET_FAILURE, server.url) == ["origin_not_allowed", "ended", "live"]


def test_types_are_served_as_text(server):
    response = server.http.get("/web/mattestream.d.ts")
    assert response.headers["content-type"].startswith("text/plain")
    assert response.headers["cache-control"] == "no-cache"
    assert "export class BackgroundProcessor" in response.text
