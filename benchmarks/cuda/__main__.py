import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks.headline.images import FrameGenerator
from benchmarks.load import serialize_message, start_baseline_server, stream_all
from benchmarks.timing import describe_machine, time_interleaved
from mattestream import Engine, Frame
from mattestream.frame import RGB
from tests.images import decode, encode, psnr
from tests.needs import DATA, MODELS
from tests.servers import Server
from tests.sockets import BACKGROUND, pack_message

from . import baseline

FRAME_COUNT = 60


def measure_accuracy(frames, background):
    """The same whole-frame method on both devices. A CPU session would crop to the subject."""

    def compute_mattes(device):
        with Engine(device=device, model_directory=MODELS) as engine:
            backend, states = engine.devices.backends[0], [None]
            model = engine.models.get_entry("rvm").get_model(backend)
            for pixels in frames[:20]:
                frame = backend.upload_frame(Frame((pixels,)))
                (coefficients,), states = model.predict_mattes([backend.convert_frame(frame, RGB, (512, 288))], states)
                yield backend.download_frame(backend.upsample_matte(frame, coefficients)).alpha.astype(np.int16)

    gpu, cpu = (np.array(list(compute_mattes(device))) for device in ("cuda", "cpu"))
    print(f"Matte against the CPU's float32: MAD x1000 {np.abs(gpu - cpu).mean() / 0.255:.3f}")


def measure_engine(frames, background, session_count=32, step_count=60):
    network = baseline.load_network()
    with Engine(device="cuda", model_directory=MODELS) as engine, ThreadPoolExecutor(session_count) as pool:

        def run_session(index):
            with engine.open_session(model="rvm", background=background) as session:
                for _ in session.process_frames(frames[(step + index) % len(frames)] for step in range(step_count)):
                    pass

        def run_baseline(batch_size):
            return lambda: baseline.run_batched_loop(
                network, frames, background, batch_size, step_count * session_count // batch_size
            )

        programs = {"Engine": lambda: list(pool.map(run_session, range(session_count)))}
        programs |= {f"PyTorch loop, batches of {size}": run_baseline(size) for size in (16, 32)}
        time_interleaved(programs, 1)
        rates = {name: session_count * step_count / seconds for name, seconds in time_interleaved(programs, 3).items()}
    for name, rate in rates.items():
        print(f"{name}: {rate:.0f} frames/s")
    print(f"Ratio to the faster loop: {rates.pop('Engine') / max(rates.values()):.2f}x")


def measure_server(frames, background):
    opening = [serialize_message(pack_message(encode(background, "jpeg", quality=90), kind=BACKGROUND))]
    messages = [serialize_message(pack_message(encode(frame, "jpeg", quality=90))) for frame in frames]
    with Server(device="cuda") as server:
        with start_baseline_server("-m", "benchmarks.cuda.baseline") as baseline_port:
            runs = {}
            for name, port in {"mattestream": server.port, "FastAPI, OpenCV and PyTorch": baseline_port}.items():
                start, count = {"options": {"model": "best"}}, 120 if port == server.port else 15
                rounds = [
                    stream_all(port, start, opening, messages, count, streams, window=3) for streams in (8, 8, 32, 32)
                ]
                runs[name] = run = max(rounds, key=lambda run: run.rate)
                print(f"WebSocket, JPEG, {name}: {run.rate:.0f} frames/s, {len(run.results[10]) >> 10} KiB a frame")
        ours, theirs = runs.values()
        similarity = psnr(decode(ours.results[10]), decode(theirs.results[10]))
        print(f"Ratio: {ours.rate / theirs.rate:.2f}x; {similarity:.1f} dB between their results")
        for stream_count in (20, 30):
            start_cpu_time, start_time = sum(server.process.cpu_times()[:2]), time.perf_counter()
            run = stream_all(server.port, {"mode": "live", **start}, opening, messages, 450, stream_count, rate=30)
            core_count = (sum(server.process.cpu_times()[:2]) - start_cpu_time) / (time.perf_counter() - start_time)
            print(
                f"{stream_count} live 1080p30 streams: {run.dropped / (450 * stream_count):.2%} dropped; "
                f"latency p50 {run.get_latency_ms(50):.0f} ms, p95 {run.get_latency_ms(95):.0f} ms; "
                f"{core_count:.1f} cores"
            )


PARTS = {"accuracy": measure_accuracy, "engine": measure_engine, "server": measure_server}

parser = argparse.ArgumentParser(prog="make bench-cuda ARGS=...")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument(
    "--stills", type=Path, default=DATA / "stills", help="holds NAME.jpg, NAME_mask.png and background*.jpg"
)
arguments = parser.parse_args()
if not torch.cuda.is_available():
    parser.error("this benchmark needs an NVIDIA GPU")

print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {describe_machine()}")
generator = FrameGenerator(arguments.stills)
for part in arguments.only:
    PARTS[part](
        [generator.get_frame(index, subject=0)[0] for index in range(FRAME_COUNT)], np.array(generator.background)
    )
