"""Images and their streams: over REST, over a WebSocket, through the client, in Python, and from the command line."""

import json
import subprocess
import sys
import tempfile
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import av
import httpx

from benchmarks.load import post_all, serialize_message, stream_all
from benchmarks.timing import time_interleaved
from mattestream.client import Client
from tests.clips import encode_packets
from tests.images import blend, decode, psnr
from tests.needs import ROOT
from tests.servers import COMMAND
from tests.sockets import BACKGROUND, OVERLAY, encode_form, pack_message

from .baseline import LIBRARIES, composite_files, decode_files
from .baseline_networks import CORE_COUNT, create_video_predictor, is_recurrent
from .cells import Measurement
from .features import FEATURES, fill_in_options

SECONDS_PER_CELL = 0.4  # for the baseline, over all rounds
STREAM_CODECS = {"rgb24": "gray", "yuv420p": "gray", "h264": "h264", "vp8": "h264", "vp9": "h264"}  # and their masks'


def flatten_alpha(image):
    """Every other row, over black."""
    rows = image[::2]
    return blend(0, rows[..., :3], rows[..., 3]) if rows.shape[2:] == (4,) else rows


class Trial:
    """One feature at one size. The baseline is whichever library does it faster."""

    def __init__(self, name, material, context):
        self.feature = feature = FEATURES[name]
        self.material, self.context, self.ports = material, context, (context.server.port, context.baseline_port)
        self.options = fill_in_options(feature.options, material.size) | {"format": feature.format}
        self.has_network = self.options.get("matte") in ("person", "object")
        self.inputs = [feature.files(material, index) for index in range(2 if material.pixels > 3e6 else 8)]
        self.libraries = {name: library() for name, library in LIBRARIES.items()}

        def run_baseline(library):
            return library.encode(composite_files(library, self.inputs[0], self.options), feature.format)

        if self.has_network:  # loads it
            run_baseline(self.libraries["OpenCV"])
        names = ["OpenCV"] if self.has_network else LIBRARIES  # a network needs arrays
        times = time_interleaved(
            {name: partial(run_baseline, self.libraries[name]) for name in names},
            1 if material.pixels > 3e6 or self.has_network else 3,
            context.clock,
        )
        self.baseline = min(times, key=times.get)
        self.their_options = self.options | {"library": self.baseline}
        frames = SECONDS_PER_CELL / times[self.baseline]
        self.rounds = 3 if frames > 12 else 1
        self.count = max(round(frames / self.rounds / 2) * 2, 2)

    @cached_property
    def reference(self):
        """None where two methods differ by design: `make quality` scores mattes and blurs."""
        if {"matte", "blur"} & self.options.keys():
            return None
        files = {field: self.material.file(getattr(self.feature, field)[0], "tiff") for field in self.inputs[0]}
        pillow = self.libraries["Pillow"]
        return flatten_alpha(pillow.to_array(composite_files(pillow, files, self.options)))

    def compare(self, ours, theirs, count=None, is_command=False):
        """`ours` and `theirs` each process `count` frames, and return the first encoded result."""
        results, count = {}, count or self.count
        sides = {"ours": lambda: results.update(ours=ours()), "theirs": lambda: results.update(theirs=theirs())}
        if self.has_network and not is_command:  # loads it
            time_interleaved(sides, 1)
        times = time_interleaved(sides, 1 if is_command else self.rounds, self.context.clock)
        scores = None
        if self.reference is not None:
            scores = tuple(psnr(flatten_alpha(decode(results[side])), self.reference) for side in sides)
        bytes_ratio = len(results["ours"]) / len(results["theirs"])
        return Measurement(*(times[side] / count for side in sides), self.baseline, bytes_ratio, scores)

    def measure_python_files(self):
        """A loop of calls on encoded files. The baseline prepares its background once."""
        library, inputs = self.libraries[self.baseline], (self.inputs * self.count)[: self.count]
        *_, scene, overlay = decode_files(library, inputs[0])

        def run_baseline(files):
            image, mask, *_ = decode_files(library, {"image": files["image"], "mask": files.get("mask")})
            return library.encode(library.compose(image, mask, scene, overlay, self.options), self.feature.format)

        def run_ours(files):
            return self.context.engine.composite_image(**files, **self.options)

        run_ours(inputs[0])
        return self.compare(*(lambda run=run: [*map(run, inputs)][0] for run in (run_ours, run_baseline)))  # noqa: RUF015

    def measure_python_arrays(self):
        """A session on decoded frames, against each library on its own image type, on every core."""
        options = {name: value for name, value in self.options.items() if name != "format"}
        count = min(max(round(4e7 / self.material.pixels), 4), 6 if self.has_network else 200)
        pillow = self.libraries["Pillow"]
        decoded = {name: [decode_files(each, files) for files in self.inputs] for name, each in self.libraries.items()}
        arrays = [[image and pillow.to_array(image) for image in layers[:2]] for layers in decoded["Pillow"]]
        frames = [tuple(pair) for pair in (arrays * count)[:count]]

        def run_baseline(name):
            predict = create_video_predictor(options)
            with ThreadPoolExecutor(1 if is_recurrent(options) else CORE_COUNT) as threads:
                compose = partial(self.libraries[name].compose, options=options, predict=predict)
                deque(threads.map(lambda layers: compose(*layers), (decoded[name] * count)[:count]), 0)

        with self.context.engine.open_session(**self.feature.fixed_files(self.material), **options) as session:
            session.process_frame(frames[0])
            names = [self.baseline] if self.has_network else self.libraries
            sides = {"ours": lambda: deque(session.process_frames(frames), 0)}
            sides |= {name: partial(run_baseline, name) for name in names}
            times = time_interleaved(sides, self.rounds, self.context.clock)
        baseline = min(names, key=times.get)
        return Measurement(times["ours"] / count, times[baseline] / count, baseline)

    def measure_rest(self):
        def load(port, options):
            bodies = [encode_form(**files, **options) for files in self.inputs]
            return lambda: post_all(port, bodies, self.count).results[0]

        return self.compare(*map(load, self.ports, (self.options, self.their_options)))

    def measure_stream(self):
        feature, (width, height) = self.feature, self.material.size
        start = {"codec": feature.image[1], "output_codec": feature.format, "width": width, "height": height}
        start["mask_codec"] = feature.mask[1] if feature.mask else "png"
        kinds = {"background": BACKGROUND, "overlay": OVERLAY}
        opening = [
            serialize_message(pack_message(data, kind=kinds[name]))
            for name, data in feature.fixed_files(self.material).items()
        ]
        messages = [serialize_message(pack_message(files["image"], files.get("mask", b""))) for files in self.inputs]
        count = max(self.count, 6)

        def load(port, options):
            return lambda: stream_all(port, start | {"options": options}, opening, messages, count).results[0]

        return self.compare(*map(load, self.ports, (self.options, self.their_options)), count)

    def measure_client(self):
        def from_threads(call):
            with ThreadPoolExecutor(4) as threads:
                return list(threads.map(call, (self.inputs * self.count)[: self.count]))[0]  # noqa: RUF015

        ours, theirs = (f"http://127.0.0.1:{port}" for port in self.ports)
        with Client(ours) as client, httpx.Client(base_url=theirs, timeout=600, verify=False) as http:
            return self.compare(
                lambda: from_threads(lambda files: client.composite(**files, **self.options).data),
                lambda: from_threads(
                    lambda files: http.post("/v1/composite", files=files, data=self.their_options).content
                ),
            )

    def measure_one_file(self):
        return self._measure_command(1)

    def measure_directory(self):
        """About as many files as keep the baseline busy for two seconds of one core."""
        return self._measure_command(min(self.count * self.rounds * 5, 2000) if self.count > 2 else 4)

    def _measure_command(self, count):
        with tempfile.TemporaryDirectory() as name:
            directory, argv = Path(name), ["run", "images", "-o", "ours"]
            for index in range(count):
                for field in {"image", "mask"} & self.inputs[0].keys():
                    (directory / f"{field}s").mkdir(exist_ok=True)
                    (directory / f"{field}s/{index:04}.png").write_bytes(self.inputs[index % len(self.inputs)][field])
            for field, data in self.feature.fixed_files(self.material).items():
                (directory / field).write_bytes(data)
                argv += [f"--{field}", field]
            argv += ["--mask", "masks"] * bool(self.feature.mask) + [
                f"--{key.replace('_', '-')}" + f"={value}" * (value != "true") for key, value in self.options.items()
            ]
            script = [
                sys.executable,
                "-m",
                "benchmarks.wide.baseline_script",
                directory,
                json.dumps(self.their_options),
            ]

            def run(command, working_directory, results):
                process = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
                assert process.returncode == 0, process.stderr
                return min(directory.glob(results)).read_bytes()

            return self.compare(
                lambda: run([*COMMAND, *argv], directory, "ours/[!.]*"),
                lambda: run(script, ROOT, "theirs-*"),
                count,
                is_command=True,
            )


INTERFACES = {
    "REST": Trial.measure_rest,
    "stream": Trial.measure_stream,
    "client": Trial.measure_client,
    "Python files": Trial.measure_python_files,
    "Python arrays": Trial.measure_python_arrays,
    "run, one file": Trial.measure_one_file,
    "run, a directory": Trial.measure_directory,
}
# Features that an interface lacks, or that only repeat another there.
_EXCLUDED_FEATURES = {
    "stream": {"heic", "avif", "crop, margin", "product photo"},
    "Python arrays": {"png", "webp", "heic", "avif", "jpeg mask", "transparent webp", "crop, margin", "product photo"},
    "run, one file": FEATURES.keys() - {"jpeg", "person best"},
}


def list_cells(size):
    """24MP is past the limits of streams."""
    cells = [
        (interface, feature)
        for feature in FEATURES
        for interface in INTERFACES
        if feature not in _EXCLUDED_FEATURES.get(interface, ())
    ]
    cells += [("stream", codec) for codec in STREAM_CODECS]
    return [cell for cell in cells if size != "24MP" or cell[0] != "stream"]


def measure_stream_codec(codec, material, context):
    """Raw frames and video packets. The baseline converts to BGR, as OpenCV needs."""
    ours, theirs = context.server.port, context.baseline_port
    count = min(max(round(6e7 / material.pixels), 12), 240)
    images, masks = ([material.array(what, index) for index in range(min(count, 30))] for what in ("image", "mask"))
    if codec == "yuv420p":
        images = [av.VideoFrame.from_ndarray(image, "rgb24").to_ndarray(format=codec) for image in images]
    units = [
        [array.tobytes() for array in arrays]
        if STREAM_CODECS[codec] == "gray"
        else encode_packets(arrays, name, quantizer=24)
        for arrays, name in ((images, codec), (masks, "h264"))
    ]
    messages = [serialize_message(pack_message(*pair)) for pair in zip(*units, strict=True)]
    start = {"codec": codec, "output_codec": codec, "mask_codec": STREAM_CODECS[codec]}
    start |= dict(zip(("width", "height"), material.size, strict=True))
    opening, runs = [serialize_message(pack_message(material.file("scene", "jpeg"), kind=BACKGROUND))], {}

    def load(port, options):
        return lambda: runs.update({port: stream_all(port, start | {"options": options}, opening, messages, count)})

    times = time_interleaved(
        {ours: load(ours, {}), theirs: load(theirs, {"library": "OpenCV"})},
        3 if material.pixels < 3e6 else 1,
        context.clock,
    )
    sizes = [sum(map(len, runs[port].results.values())) for port in (ours, theirs)]
    return Measurement(times[ours] / count, times[theirs] / count, "OpenCV", sizes[0] / sizes[1])
