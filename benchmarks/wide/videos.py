"""Video files and live streams, against the `ffmpeg` command or, for a network, a script, at our encoder settings."""

import json
import shutil
import subprocess
import sys
from functools import cache, cached_property, partial
from typing import NamedTuple

from benchmarks.headline.videos import ENCODER, TAGS, TO_709
from benchmarks.load import post_all
from benchmarks.timing import get_cpu_seconds, measure_seconds
from mattestream.client import Client
from mattestream.media.codecs.packets import ENCODERS
from mattestream.media.video.formats import H264, PRORES, VP9
from tests.clips import ffmpeg
from tests.needs import ROOT
from tests.servers import COMMAND
from tests.sockets import encode_form

from .baseline_video import composite_video
from .cells import Measurement
from .features import NAVY, fill_in_options

MASK = "[1:v]format=gray"
LOOP = "loop=-1:1,settb=1/30,setpts=N"
STILL = f"format=rgb24,{TO_709},format=yuv420p,{LOOP}"
OVER = "[0:v][mask]alphamerge[cut];[scene][cut]overlay=shortest=1"
PLAIN = f"{MASK}[mask];[2:v]{STILL}[scene];{OVER}"
ALPHA = f"{MASK}[mask];[0:v][mask]alphamerge"
FILES = {"video": "video.mp4", "mask": "mask.mp4", "background": "scene.jpg"}
NO_MASK = {"video": "video.mp4", "background": "scene.jpg"}
NO_SCENE = {"video": "video.mp4", "mask": "mask.mp4"}
LIVE_X264_OPTIONS = ENCODERS["h264"][1](90) | {"g": "60"}
LIVE_FRAME_COUNT = 60


def to_flags(encoder, options):
    return f"-c:v {encoder} " + " ".join(f"-{name}:v {value}" for name, value in options.items())


class Feature(NamedTuple):
    """Our files and options, and FFmpeg's graph and encoder."""

    files: dict
    options: dict
    graph: str | None = None
    encoder: str = ENCODER
    frame_divisor: int = 1  # a slow feature gets a shorter clip
    max_frame_count: int = 1000


FEATURES = {
    "mask video": Feature(FILES, {}, PLAIN),
    "still mask": Feature(FILES | {"mask": "mask.png"}, {}, f"[1:v]{LOOP}[mask];[2:v]{STILL}[scene];{OVER}"),
    "color": Feature(NO_SCENE, {"color": NAVY}, f"{MASK}[mask];color=navy:{{size}}:30[scene];{OVER}"),
    "video background": Feature(FILES | {"background": "green.mp4"}, {}, f"{MASK}[mask];[2:v]null[scene];{OVER}"),
    "blur": Feature(NO_SCENE, {"blur": "15"}, f"{MASK}[mask];[0:v]gblur=15[scene];{OVER}"),
    "feather": Feature(FILES, {"feather": "5"}, PLAIN.replace("[mask];", ",gblur=5[mask];", 1)),
    "threshold": Feature(FILES, {"threshold": "0.5"}, PLAIN.replace("[mask];", ",lut=255*gt(val\\,127)[mask];", 1)),
    "dilate": Feature(FILES, {"dilate": "2"}, PLAIN.replace("[mask];", ",dilation,dilation[mask];", 1)),
    "roi": Feature(FILES, {"roi": "{roi}"}, PLAIN + ",crop={width}:{height}:{x}:{y}[part];[0:v][part]overlay={x}:{y}"),
    "overlay": Feature(FILES | {"overlay": "logo.png"}, {}, f"{PLAIN}[base];[base][3:v]overlay"),
    "scale, position": Feature(
        FILES,
        {"scale": "0.4", "position": "bottom-right"},
        f"{ALPHA},scale=iw*0.4:-2[cut];[2:v]{STILL}[scene];[scene][cut]overlay=W-w:H-h:shortest=1",
    ),
    "start_time": Feature(FILES, {"start_time": "{midpoint}"}, PLAIN),
    "webm": Feature(FILES, {"format": "webm"}, PLAIN, to_flags(VP9.encoder, VP9.options(90))),
    "transparent webm": Feature(NO_SCENE, {"format": "webm"}, ALPHA, to_flags(VP9.encoder, VP9.options(90))),
    "transparent mov": Feature(
        NO_SCENE, {"format": "mov"}, f"{ALPHA},format=yuva444p10le", to_flags(PRORES.encoder, PRORES.options(90)), 5
    ),
    "gif": Feature(
        FILES,
        {"format": "gif"},
        f"{PLAIN},split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=bayer:bayer_scale=4",
        "",
        5,
    ),
    "chroma": Feature(
        {"video": "green.mp4", "background": "scene.jpg"},
        {"matte": "chroma"},
        f"[1:v]{STILL}[scene];[0:v]chromakey=0x28aa46:0.08:0.05,despill[cut];[scene][cut]overlay=shortest=1",
    ),
    "person fast": Feature(NO_MASK, {"matte": "person", "model": "fast"}, max_frame_count=120),
    "person best": Feature(NO_MASK, {"matte": "person", "model": "best"}, max_frame_count=12),
    "object": Feature(NO_MASK, {"matte": "object"}, max_frame_count=6),
}
LIVE_FEATURES = ("still mask", "chroma", "person fast")  # `live` takes no mask video


class Clips:
    """The input files of one size, each written on first use."""

    def __init__(self, material, directory):
        self.material, self.directory, self.get_path = material, directory, cache(self._write_file)
        self._loop_count = min(max(round(1.5e8 / material.pixels / 120), 1), 7)
        # About two seconds of FFmpeg's work.
        self.frame_count = min(round(1.5e8 / material.pixels), 120) * self._loop_count

    def _write_file(self, name, frame_count=None):
        """`frame_count` shortens a clip."""
        path = self.directory / f"{frame_count or 'all'}-{name}"
        images = {"scene.jpg": ("scene", "jpeg"), "mask.png": ("mask", "png"), "logo.png": ("logo", "png")}
        if name in images:
            path.write_bytes(self.material.file(*images[name]))
        elif frame_count and frame_count < self.frame_count:
            ffmpeg("-i", self.get_path(name), f"-frames:v {frame_count} {TAGS} {ENCODER}", path)
        elif frame_count:
            shutil.copy(self.get_path(name), path)
        else:
            what = {"video.mp4": "image", "mask.mp4": "mask", "green.mp4": "green screen"}[name]
            indexes, once = range(self.frame_count // self._loop_count), self.directory / "once.mp4"
            source = "-f rawvideo -pix_fmt {} -s {}x{} -r 30 -i -".format(
                "gray" if what == "mask" else "rgb24", *self.material.size
            )
            frames = b"".join(self.material.array(what, index).tobytes() for index in indexes)
            ffmpeg(f"{source} -vf {TO_709} {TAGS} {ENCODER}", once, input=frames)
            ffmpeg(f"-stream_loop {self._loop_count - 1} -i", once, "-c copy", path)
        return path


class Trial:
    """One feature at one size."""

    def __init__(self, name, clips, context):
        self.feature = feature = FEATURES[name]
        self.clips, self.context = clips, context
        self.frame_count = min(clips.frame_count // feature.frame_divisor, feature.max_frame_count)
        self.files = {field: clips.get_path(name) for field, name in feature.files.items()}
        self.files["video"] = clips.get_path(feature.files["video"], self.frame_count)
        self.options = fill_in_options(feature.options, clips.material.size, midpoint=self.frame_count // 6 / 10)
        self.frame_count -= round(float(self.options.get("start_time", 0)) * 30)
        self.ours, self.theirs = (
            clips.directory / f"{side}.{self.options.get('format', 'mp4')}" for side in ("ours", "theirs")
        )
        if not feature.graph:  # loads the networks
            self._run_baseline(self.files | {"video": clips.get_path("video.mp4", 2)}, self.theirs, 2)

    def _run_baseline(self, files, output, frame_count, x264_options=None):
        if not self.feature.graph:
            return composite_video(*map(str, (*files.values(), output)), self.options, x264_options or H264.options(90))
        box = dict(zip(("x", "y", "width", "height"), self.options.get("roi", "").split(","), strict=False))
        graph = self.feature.graph.format(size="{}x{}".format(*self.clips.material.size), **box)
        seek = f"-ss {self.options['start_time']}" if "start_time" in self.options else ""
        inputs = [word for path in files.values() for word in (seek * (path.suffix == ".mp4"), "-i", path)]
        encoder = f"{to_flags('libx264', x264_options)} -pix_fmt yuv420p" if x264_options else self.feature.encoder
        return ffmpeg(*inputs, f"-filter_complex {graph} -r 30 -frames:v {frame_count} {encoder}", output)

    @cached_property
    def baseline_seconds(self):
        return measure_seconds(
            partial(self._run_baseline, self.files, self.theirs, self.frame_count), self.context.clock
        )

    @property
    def baseline_name(self):
        return "FFmpeg" if self.feature.graph else "OpenCV"

    def compare(self, run_ours, their_seconds=None):
        seconds = measure_seconds(run_ours, self.context.clock), their_seconds or self.baseline_seconds
        bytes_ratio = self.ours.stat().st_size / self.theirs.stat().st_size
        return Measurement(*(each / self.frame_count for each in seconds), self.baseline_name, bytes_ratio)

    def warm_up(self, composite):
        """A server or an engine loads its models once, as the baseline in this process has."""
        if not self.feature.graph:
            composite(output=self.ours, **self.files | {"video": self.clips.get_path("video.mp4", 2)}, **self.options)

    def measure_rest(self):
        body = encode_form(**{field: path.read_bytes() for field, path in self.files.items()}, **self.options)
        with Client(self.context.server.url) as client:
            self.warm_up(client.video)
        port = self.context.server.port
        return self.compare(lambda: self.ours.write_bytes(post_all(port, [body], 1, 1, "videos").results[0]))

    def measure_client(self):
        with Client(self.context.server.url) as client:
            self.warm_up(client.video)
            return self.compare(lambda: client.video(output=self.ours, **self.files, **self.options))

    def measure_job(self):
        def run_job(files):
            job = client.submit_job(**files, **self.options)
            client.wait_for_job(job.id)
            client.download_job(job.id, self.ours)
            client.delete_job(job.id)

        with Client(self.context.server.url) as client:
            self.warm_up(client.video)
            _open_job_store(self.context.server, self.clips.get_path("video.mp4", 2), self.clips.get_path("mask.png"))
            return self.compare(partial(run_job, self.files))

    def measure_python(self):
        self.warm_up(composite := self.context.engine.composite_video)
        return self.compare(lambda: composite(output=self.ours, **self.files, **self.options))

    def measure_command(self):
        their_seconds = None
        if not self.feature.graph:  # both sides start a process
            arguments = *self.files.values(), self.theirs, json.dumps([self.options, H264.options(90)])
            script = [sys.executable, "-m", "benchmarks.wide.baseline_video", *arguments]
            their_seconds = measure_seconds(partial(subprocess.run, script, cwd=ROOT, check=True), self.context.clock)
        values = self.files | self.options
        words = [
            str(value) if key == "video" else f"--{key.replace('_', '-')}={value}" for key, value in values.items()
        ]
        return self.compare(
            partial(subprocess.run, [*COMMAND, "run", "-o", self.ours, *words], check=True), their_seconds
        )

    def measure_live(self):
        """A live source sets the rate, so this compares the CPU time of each frame that is written."""
        frame_count, counts = min(self.frame_count, LIVE_FRAME_COUNT), {}
        files = self.files | {"video": self.clips.get_path(self.feature.files["video"], frame_count)}
        ours, theirs = (self.clips.directory / f"{side}.ts" for side in ("ours", "theirs"))

        def run_live():
            layers = {field: path for field, path in files.items() if field != "video"}
            with self.context.engine.open_live(files["video"], ours, **layers, **self.options) as live:
                live.wait()
            counts.update(live.get_stats())

        self.warm_up(self.context.engine.composite_video)
        our_seconds, their_seconds = (
            measure_seconds(work, get_cpu_seconds)
            for work in (run_live, partial(self._run_baseline, files, theirs, frame_count, LIVE_X264_OPTIONS))
        )
        bytes_ratio = ours.stat().st_size / counts["frames"] / (theirs.stat().st_size / frame_count)
        return Measurement(our_seconds / counts["frames"], their_seconds / frame_count, self.baseline_name, bytes_ratio)


def _open_job_store(server, video, mask):
    """A server's first job starts the workflow library."""
    if not (server.data_directory / "jobs").exists():
        with Client(server.url) as client:
            client.wait_for_job(client.submit_job(video, mask=mask, color=NAVY).id)


INTERFACES = {
    "videos": Trial.measure_rest,
    "client video": Trial.measure_client,
    "job": Trial.measure_job,
    "Python video": Trial.measure_python,
    "run, a video": Trial.measure_command,
    "live": Trial.measure_live,
}


def list_cells(size):
    """24MP is past the limits of videos, and no CPU here encodes 4K in real time."""
    return [
        (interface, feature)
        for feature in FEATURES
        for interface in INTERFACES
        if size != "24MP" and (interface != "live" or (feature in LIVE_FEATURES and size != "4K"))
    ]
