"""RVM as a competent PyTorch user would run it: the authors' whole graph in float16, at their ratio for 1080p.

`python -m benchmarks.cuda.baseline PORT` serves it over the stream protocol, with FastAPI and OpenCV.
"""

import json
import sys

import cv2
import numpy as np
import onnx
import torch
import uvicorn
from fastapi import FastAPI, WebSocket
from fastapi.concurrency import run_in_threadpool

from mattestream.backends.cuda.network import convert_graph
from tests.needs import MODELS
from tests.sockets import BACKGROUND, HEADER

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DTYPE = torch.float16 if DEVICE.type == "cuda" else torch.float32


def load_network():
    graph = onnx.load(MODELS / "rvm.onnx")
    # A constant spares the baseline a synchronization in each run.
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 1, 0.25, 0.25], np.float32), "scales"))
    next(node for node in graph.graph.node if node.op_type == "Resize").input[2] = "scales"
    module, unused_ratio = convert_graph(graph, DEVICE, DTYPE), torch.ones(1, device=DEVICE, dtype=DTYPE)

    @torch.no_grad()
    def composite(frames, background, state):
        source = frames.permute(0, 3, 1, 2).to(DTYPE) / 255
        foreground, alpha, *state = module(source, *(state or [source.new_zeros(1, 1, 1, 1)] * 4), unused_ratio)
        result = torch.lerp(background, foreground, alpha)
        return result.mul_(255).round_().byte().permute(0, 2, 3, 1).contiguous(), state

    return composite


def upload_background(pixels):
    return torch.tensor(pixels, device=DEVICE).permute(2, 0, 1)[None].to(DTYPE) / 255


def run_batched_loop(composite, frames, background, batch_size, step_count):
    """One frame of each of `batch_size` videos in a step. Arrays in and out, through pinned memory."""
    background, state = upload_background(background), None
    shape = (batch_size, *frames[0].shape)
    pinned_input, pinned_output = (
        torch.empty(shape, dtype=torch.uint8, pin_memory=DEVICE.type == "cuda") for _ in range(2)
    )
    tensors = list(map(torch.from_numpy, frames))
    for step in range(step_count):
        for index in range(batch_size):
            pinned_input[index].copy_(tensors[(step + index) % len(frames)])
        result, state = composite(pinned_input.to(DEVICE, non_blocking=True), background, state)
        pinned_output.copy_(result)
        results = [frame.clone().numpy() for frame in pinned_output]
    return results


def create_app():
    app, composite = FastAPI(), load_network()

    def decode(data):
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)

    def process(data, background, state):
        result, state = composite(torch.from_numpy(decode(data)).to(DEVICE)[None], background, state)
        pixels = result[0].flip(-1).cpu().numpy()
        return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes(), state

    @app.websocket("/v1/stream")
    async def serve_stream(socket: WebSocket):
        await socket.accept()
        await socket.receive_json()
        await socket.send_json({"type": "ready"})
        background = state = None
        while message := (await socket.receive()).get("bytes"):
            kind, _, _, seq, timestamp, _, _ = HEADER.unpack_from(message)
            if kind == BACKGROUND:
                background = upload_background(decode(message[HEADER.size :]))
                continue
            result, state = await run_in_threadpool(process, message[HEADER.size :], background, state)
            await socket.send_bytes(HEADER.pack(1, 1, 0, seq, timestamp, len(result), 0) + result)
        await socket.send_text(json.dumps({"type": "done"}))
        await socket.close()

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(), port=int(sys.argv[1]), ws_per_message_deflate=False, log_level="warning")
