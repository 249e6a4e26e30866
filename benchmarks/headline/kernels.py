"""The kernels on one core, each cycling through different frames so that none stays in the cache."""

import cv2
import numpy as np
from av.filter import Graph
from PIL import Image

from benchmarks.timing import report_ratio, report_result, time_interleaved
from mattestream.frame import JPEG, Frame
from mattestream.imaging.frames import convert_frame, get_plane_mattes
from mattestream.media.ffmpeg import get_av_planes, to_av_frame
from mattestream_kernels import background_replace, select
from mattestream_kernels.cpu import CpuDevice
from tests.images import blend, max_difference

ONE_CORE = CpuDevice(cores=1)
FRAME_COUNT = 8


def time_per_frame(candidates, rounds=15):
    """Milliseconds a frame. Each candidate is a function and its arguments for each frame."""

    def create_loop(function, inputs):
        def work():
            for arguments in inputs:
                function(*arguments)

        work()
        return work

    times = time_interleaved({name: create_loop(*each) for name, each in candidates.items()}, rounds)
    times = {name: value * 1000 / FRAME_COUNT for name, value in times.items()}
    return times, ", ".join(f"{name} {value:.2f} ms" for name, value in times.items())


def measure(generator, arguments):
    frames = [generator.get_frame(index) for index in range(FRAME_COUNT)]
    for part in (measure_rgb, measure_yuv, measure_float16, measure_select):
        part(generator.background, frames)


def measure_rgb(background, frames):
    out, background_frame = np.empty_like(background), Image.fromarray(background)

    def ours(image, mask):
        return background_replace(background, image, mask, out=out, device=ONE_CORE)

    weights = [(image, mask * np.float32(1 / 255), 1 - mask * np.float32(1 / 255)) for image, mask in frames]
    times, detail = time_per_frame(
        {
            "ours": (ours, frames),
            "Pillow": (
                lambda image, mask: Image.composite(image, background_frame, mask),
                [[*map(Image.fromarray, pair)] for pair in frames],
            ),
            "OpenCV": (
                lambda image, weight, inverse_weight: cv2.blendLinear(image, background, weight, inverse_weight, out),
                weights,
            ),
            "np.add": (lambda image, mask: np.add(background, image, out=out), frames),
        }
    )
    assert max_difference(ours(*frames[0]), blend(background, *frames[0])) == 0
    report_ratio("RGB uint8 blend", min(times["Pillow"], times["OpenCV"]) / times["ours"], 5, detail)
    time_ratio = times["ours"] / times["np.add"]
    report_result("  its time over np.add's", f"{time_ratio:.2f}x", "at most 1.5x", time_ratio <= 1.5)


def measure_yuv(background, frames):
    background_frame = convert_frame(Frame((background,)), JPEG)
    inputs = [
        (convert_frame(Frame((image,)), JPEG), get_plane_mattes(background_frame, mask)) for image, mask in frames
    ]
    outs = [np.empty_like(plane) for plane in background_frame.planes]

    def ours(frame, masks):
        for planes, out in zip(zip(background_frame.planes, frame.planes, masks, strict=True), outs, strict=True):
            background_replace(*planes, out=out, device=ONE_CORE)

    graph, timestamps = Graph(), iter(range(10**9))
    graph.threads = 1
    av_frames = [
        [to_av_frame(each) for each in (background_frame, frame, Frame(masks, JPEG))] for frame, masks in inputs
    ]
    merge = graph.add("maskedmerge")
    sources = [graph.add_buffer(template=av_frame, time_base=1) for av_frame in av_frames[0]]
    for index, source in enumerate(sources):
        source.link_to(merge, 0, index)
    graph.link_nodes(merge, graph.add("buffersink")).configure()

    def theirs(*layers):
        pts = next(timestamps)
        for source, av_frame in zip(sources, layers, strict=True):
            av_frame.pts = pts
            source.push(av_frame)
        return graph.pull()

    def add(frame, masks):
        for back, front, out in zip(background_frame.planes, frame.planes, sums, strict=True):
            np.add(back, front, out=out)

    sums = [np.empty_like(plane) for plane in outs]
    times, detail = time_per_frame(
        {"ours": (ours, inputs), "maskedmerge": (theirs, av_frames), "np.add": (add, inputs)}
    )
    assert max(map(max_difference, outs, get_av_planes(theirs(*av_frames[-1])))) <= 1
    report_ratio("YUV 4:2:0 blend", times["maskedmerge"] / times["ours"], 2, detail)


def measure_float16(background, frames):
    background = background.astype(np.float16)
    inputs, out = (
        [(image.astype("f2"), (mask / 255).astype("f2")[..., None]) for image, mask in frames],
        background.copy(),
    )

    def ours(image, mask):
        return background_replace(background, image, mask, out=out, device=ONE_CORE)

    def theirs(image, mask):
        return background + (image - background) * mask

    times, detail = time_per_frame({"ours": (ours, inputs), "NumPy": (theirs, inputs)}, rounds=3)
    assert np.abs(ours(*inputs[0]) - theirs(*inputs[0])).max() <= 0.25
    report_ratio("float16 blend", times["NumPy"] / times["ours"], 20, detail)


def measure_select(background, frames):
    inputs, out = [(image, (mask > 127)[..., None]) for image, mask in frames], background.copy()

    def copy_to(image, condition):
        np.copyto(out, background)
        return cv2.copyTo(image, condition.view(np.uint8), out)

    def ours(image, condition):
        return select(condition, image, background, out=out, device=ONE_CORE)

    candidates = {
        "ours": ours,
        "np.where": lambda image, condition: np.where(condition, image, background),
        "cv2.copyTo": copy_to,
    }
    candidates["ours in place"] = lambda image, condition: select(condition, image, out, out=out, device=ONE_CORE)
    candidates["cv2.copyTo in place"] = lambda image, condition: cv2.copyTo(image, condition.view(np.uint8), out)
    times, detail = time_per_frame({name: (function, inputs) for name, function in candidates.items()})
    assert np.array_equal(ours(*inputs[0]), candidates["np.where"](*inputs[0]))
    report_ratio("select, against np.where", times["np.where"] / times["ours"], 10, detail)
    report_ratio("select, against a copy and cv2.copyTo", times["cv2.copyTo"] / times["ours"], 1)
    report_ratio("select in place, against cv2.copyTo", times["cv2.copyTo in place"] / times["ours in place"], 1)
