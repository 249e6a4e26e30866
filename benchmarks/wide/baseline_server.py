"""`baseline.py` behind FastAPI, with a thread pool and one background decode per stream.

The option `library` picks OpenCV or Pillow.
"""

import sys

import av
import cv2
import numpy as np
import uvicorn
from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.concurrency import run_in_threadpool

from mattestream.media.codecs.packets import ENCODERS
from mattestream.media.ffmpeg import get_thread_count
from tests.sockets import BACKGROUND, FRAME, HEADER, OVERLAY

from .baseline import LIBRARIES, QUALITY, composite_files
from .baseline_networks import create_video_predictor

app = FastAPI()
libraries = {name: library() for name, library in LIBRARIES.items()}


@app.post("/v1/composite")
async def composite(request: Request):
    async with request.form() as form:
        options = {name: part for name, part in form.items() if isinstance(part, str)}
        library = libraries[options["library"]]

        def work():
            files = {name: part.file.read() for name, part in form.items() if name not in options}
            return library.encode(composite_files(library, files, options), options["format"])

        return Response(await run_in_threadpool(work))


class Stream:
    def __init__(self, start):
        self.options, self.codec, self.output = start["options"], start["codec"], start["output_codec"]
        self.mask_codec, self.size = start["mask_codec"], (start["width"], start["height"])
        self.library = libraries[self.options["library"]]
        self.layers, self.scene, self.count = {}, None, 0
        self.predict = create_video_predictor(self.options)
        self.decoders = [
            av.CodecContext.create(name, "r") if name in ENCODERS else None for name in (self.codec, self.mask_codec)
        ]
        if self.output in ENCODERS:  # at our own settings
            name, settings = ENCODERS[self.output]
            self.encoder = av.CodecContext.create(name, "w")
            self.encoder.width, self.encoder.height = self.size
            self.encoder.pix_fmt, self.encoder.gop_size, self.encoder.options = "yuv420p", 250, settings(QUALITY)
            self.encoder.framerate, self.encoder.thread_count = 30, get_thread_count(self.size)

    def decode(self, data, codec, decoder, layout):
        if decoder:
            return decoder.decode(av.Packet(data))[0].to_ndarray(format=layout)
        raw = np.frombuffer(data, np.uint8)
        if codec == "yuv420p":
            return cv2.cvtColor(raw.reshape(-1, self.size[0]), cv2.COLOR_YUV2BGR_I420)
        # A blend does not care about the order of the channels.
        return raw.reshape(*self.size[::-1], -1).squeeze() if codec in ("rgb24", "gray") else self.library.decode(data)

    def process(self, data, mask):
        image = self.decode(data, self.codec, self.decoders[0], "bgr24")
        mask = self.decode(mask, self.mask_codec, self.decoders[1], "gray") if mask else None
        if self.scene is None and BACKGROUND in self.layers:
            self.scene = self.library.fit_background(self.layers[BACKGROUND], image)
            self.scene = cv2.cvtColor(self.scene, cv2.COLOR_BGR2RGB) if self.codec == "rgb24" else self.scene
        result = self.library.compose(image, mask, self.scene, self.layers.get(OVERLAY), self.options, self.predict)
        if self.output in ENCODERS:
            av_frame = av.VideoFrame.from_ndarray(cv2.cvtColor(result, cv2.COLOR_BGR2YUV_I420), "yuv420p")
            av_frame.pts = self.count = self.count + 1
            return bytes(self.encoder.encode(av_frame)[0])
        if self.output in ("rgb24", "yuv420p"):
            return (result if self.output == "rgb24" else cv2.cvtColor(result, cv2.COLOR_BGR2YUV_I420)).tobytes()
        return self.library.encode(result, self.output)


@app.websocket("/v1/stream")
async def stream(socket: WebSocket):
    await socket.accept()
    state = Stream(await socket.receive_json())
    await socket.send_json({"type": "ready"})
    while message := (await socket.receive()).get("bytes"):
        kind, _, _, seq, timestamp, length, _ = HEADER.unpack_from(message)
        data, mask = message[HEADER.size : HEADER.size + length], message[HEADER.size + length :]
        if kind == FRAME:
            result = await run_in_threadpool(state.process, data, mask)
            await socket.send_bytes(HEADER.pack(FRAME, 1, 0, seq, timestamp, len(result), 0) + result)
        else:
            state.layers[kind] = await run_in_threadpool(state.library.decode, data)
    await socket.send_json({"type": "done"})
    await socket.close()


uvicorn.run(app, port=int(sys.argv[1]), ws_per_message_deflate=False, ws_max_size=64 << 20, log_level="warning")
