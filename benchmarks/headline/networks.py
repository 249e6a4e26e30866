"""1080p frames with no mask, on the default device and on the CPU."""

import time

from mattestream import Engine
from tests.needs import MODELS

FRAME_COUNTS = {"rvm": 60, "modnet": 12}


def measure(generator, arguments):
    frames = [generator.get_frame(index, subject=0)[0] for index in range(max(FRAME_COUNTS.values()))]
    for device in ("auto", "cpu"):
        with Engine(device=device, model_directory=MODELS if MODELS.is_dir() else None) as engine:
            for model, frame_count in FRAME_COUNTS.items():
                with engine.open_session(model=model, background=generator.background) as session:
                    session.process_frame(frames[0])  # loads the model
                    start = time.perf_counter()
                    for _ in session.process_frames(frames[:frame_count]):
                        pass
                    rate, backend = frame_count / (time.perf_counter() - start), session.backend
                location = "device" if "matte" in backend.device_stages else "host"
                print(f"One session, {model}, {backend.name}, matte on the {location}: {rate:.1f} frames/s")
            if backend.name == "cpu":
                return
