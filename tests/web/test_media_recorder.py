"""What a browser's MediaRecorder really writes, slice by slice, as the stream's `container` codec."""

import io
import json

import av
import pytest
from websockets.sync.client import connect

from mattestream import wire
from tests.images import NAVY, decode

RECORD = """async (mimeType) => {
    const camera = await navigator.mediaDevices.getUserMedia({ video: true, audio: true });
    const recorder = new MediaRecorder(camera, { mimeType, videoKeyFrameIntervalCount: 4 });
    const slices = [];
    recorder.ondataavailable = ({ data }) => slices.push(data);
    const video = Object.assign(document.createElement("video"), { srcObject: camera, muted: true });
    await video.play();
    await new Promise((started) => { recorder.onstart = started; recorder.start(100); });
    for (let seen = 0; seen < 10 || slices.length < 3; seen++) {
        await new Promise((next) => video.requestVideoFrameCallback(next));
    }
    await new Promise((stopped) => { recorder.onstop = stopped; recorder.stop(); });
    return Promise.all(slices.map(async (slice) => [...new Uint8Array(await slice.arrayBuffer())]));
}"""


@pytest.mark.parametrize("media_type", ["video/webm", "video/webm;codecs=h264,opus", "video/mp4"])
def test_every_recorded_frame_is_returned(open_page, server, footage, media_type):
    tab = open_page(server.url, permissions=["camera", "microphone"])
    slices = [bytes(chunk) for chunk in tab.page.evaluate(RECORD, media_type)]
    tab.page.close()
    with av.open(io.BytesIO(b"".join(slices))) as recording:
        recorded = sum(1 for _ in recording.decode(video=0))

    with connect(server.stream_url, proxy=None, max_queue=None) as socket:
        start = {"type": "start", "codec": "container", "output_codec": "jpeg", "options": {"color": "navy"}}
        socket.send(json.dumps(start))
        for seq, chunk in enumerate(slices):
            socket.send(wire.pack(wire.Kind.FRAME, seq, 0, chunk))
        socket.send('{"type": "end"}')
        _ready, *frames, done = socket

    assert json.loads(done) == {"type": "done", "frames": recorded, "dropped": 0}
    assert [wire.Header.of(frame).seq for frame in frames] == list(range(recorded))
    assert recorded > 1
    images = [decode(frame[wire.HEADER.size :]) for frame in frames]
    assert all(footage.replaces_background(NAVY, image) for image in images)
    assert footage.keeps_people(images[-1])
