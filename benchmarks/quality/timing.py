"""Speed and CPU time of the default person mattes on every core. Run as `python -m benchmarks.quality.timing`."""

import tempfile
import time
from functools import partial
from pathlib import Path

import av
import cv2

from mattestream import Engine

from .plain_networks import MODEL_DIRECTORY, open_rvm
from .scenes import DATA, read_clip

_CLIP_NAME = "webcam_two_720p.mp4"


def print_rate(name, run, frame_count):
    start, cpu_start = time.perf_counter(), time.process_time()
    run()
    rate, cpu_ms = frame_count / (time.perf_counter() - start), 1000 * (time.process_time() - cpu_start) / frame_count
    print(f"{name:52}{rate:7.1f} frames/s{cpu_ms:7.0f} CPU ms", flush=True)


def time_session(engine, frames, model):
    with engine.open_session(model=model, color="navy") as session:
        session.process_frame(frames[0])
        print_rate(f"RGB frames, model={model}", lambda: sum(1 for _ in session.process_frames(frames)), len(frames))


def time_plain_rvm(frames, thread_count):
    with open_rvm(thread_count) as predict_matte:
        predict_matte(frames[0])
        name = "RGB frames, the authors' RVM graph, no composite"
        print_rate(name, lambda: sum(1 for _ in map(predict_matte, frames)), len(frames))


def main():
    frames = read_clip(_CLIP_NAME)[:90]
    with Engine(device="cpu", model_directory=MODEL_DIRECTORY) as engine, tempfile.TemporaryDirectory() as directory:
        for size in ((1280, 720), (1920, 1080)):
            print(f"{size[0]}x{size[1]}")
            resized = [cv2.resize(frame, size) for frame in frames]
            time_plain_rvm(resized, engine.worker_count)
            for model in ("best", "fast", "selfie"):
                time_session(engine, resized, model)
        path = DATA / "clips" / _CLIP_NAME
        with av.open(path) as container:
            frame_count = container.streams.video[0].frames
        for model in ("best", "fast"):
            run = partial(engine.composite_video, path, Path(directory, "out.mp4"), model=model, color="navy")
            print_rate(f"720p H.264 file to H.264, model={model}", run, frame_count)


if __name__ == "__main__":
    main()
