"""1080p JPEG over REST and streams, against the server that a competent user would write."""

from contextlib import ExitStack
from functools import partial

import cv2
import numpy as np

from benchmarks.load import post_all, serialize_message, start_baseline_server, stream_all
from benchmarks.timing import report_ratio, report_result, time_interleaved
from tests.images import blend, decode, encode, psnr
from tests.servers import DEFAULT_PROCESSES, Server
from tests.sockets import BACKGROUND, encode_form, pack_message

FRAMES, ROUNDS = 120, 5


def measure(generator, arguments):
    if not arguments.baseline.exists():
        return print(f"No baseline server at {arguments.baseline}; give one with --baseline.")
    scene, images, masks, small_masks = encode(generator.background, "jpeg", quality=90), [], [], []
    for image, mask in map(generator.get_frame, range(FRAMES)):
        images.append(encode(image, "jpeg", quality=90))
        masks.append(encode(mask))
        small_masks.append(encode(cv2.resize(mask, (256, 256), interpolation=cv2.INTER_AREA)))
    bodies = [encode_form(image=image, mask=mask, background=scene) for image, mask in zip(images, masks, strict=True)]

    def streams(count, masks):
        messages = [serialize_message(pack_message(*pair)) for pair in zip(images, masks, strict=True)]
        return lambda port: stream_all(
            port, {}, [serialize_message(pack_message(scene, kind=BACKGROUND))], messages, FRAMES, count
        )

    small_files = [
        encode(cv2.resize(each, (426, 240), interpolation=cv2.INTER_AREA), name, quality=90)
        for each, name in zip((generator.background, *generator.get_frame(0)), ("jpeg", "jpeg", "png"), strict=True)
    ]
    small_body = encode_form(**dict(zip(("background", "image", "mask"), small_files, strict=True)))

    def quality(run):
        checked = range(0, FRAMES, 17)
        scores = [
            psnr(decode(run.results[index]), blend(generator.background, *generator.get_frame(index)))
            for index in checked
        ]
        return np.mean(scores), sum(map(len, run.results.values()))

    with ExitStack() as stack:
        server = stack.enter_context(Server(processes=DEFAULT_PROCESSES))
        ports = {
            mode: stack.enter_context(start_baseline_server(arguments.baseline, mode)) for mode in ("pillow", "opencv")
        }
        for work, load, target in [
            ("REST, 4 clients", lambda port: post_all(port, bodies, FRAMES), 3.5),
            ("One stream", streams(1, masks), 4.5),
            ("Three streams, full-size masks", streams(3, masks), 1.8),
            ("Three streams, 256x256 masks", streams(3, small_masks), 2.5),
        ]:
            rounds = [
                {name: load(port) for name, port in {"ours": server.port, **ports}.items()} for _ in range(ROUNDS)
            ]
            runs = {
                name: sorted((each[name] for each in rounds), key=lambda run: run.rate)[ROUNDS // 2]
                for name in rounds[0]
            }
            ours, baseline = runs["ours"], max(ports, key=lambda mode: runs[mode].rate)
            (our_psnr, our_size), (their_psnr, their_size) = quality(ours), quality(runs[baseline])
            assert our_psnr > min(their_psnr - 1, 45) and abs(our_size / their_size - 1) < 0.1
            detail = (
                f"{ours.rate:.0f}/s against {baseline}'s {runs[baseline].rate:.0f}; "
                f"p50 {ours.get_latency_ms(50):.0f} ms, "
                f"p99 {ours.get_latency_ms(99):.0f} ms; {our_psnr:.1f} dB against {their_psnr:.1f}; "
                f"size {our_size / their_size:.2f}"
            )
            report_ratio(work, ours.rate / runs[baseline].rate, target, detail)
        candidates = {
            name: partial(post_all, port, [small_body], 1000) for name, port in {"ours": server.port, **ports}.items()
        }
        seconds = time_interleaved(candidates, ROUNDS)
        our_seconds, baseline = seconds.pop("ours"), min(seconds, key=seconds.get)
        detail = f"{1000 / our_seconds:.0f}/s against {baseline}'s {1000 / seconds[baseline]:.0f}"
        report_ratio("REST at 426x240, 4 clients", seconds[baseline] / our_seconds, 2, detail)
        streams(8, masks)(server.port)
        peak = server.get_peak_memory() >> 20
        return report_result("Peak memory, after eight 1080p streams", f"{peak} MiB", "1024 MiB", peak < 1024)
