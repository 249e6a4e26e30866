"""H.264 with a mask video against the `ffmpeg` command, and live streams."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import av
import cv2

from benchmarks.load import post_all, serialize_message, stream_all
from benchmarks.timing import report_ratio, report_result, time_interleaved
from mattestream.media.video.formats import H264
from tests.clips import decode_video, ffmpeg, get_track
from tests.images import blend, decode, encode, psnr
from tests.needs import DATA, ROOT
from tests.servers import COMMAND, DEFAULT_PROCESSES, Server, create_environment
from tests.sockets import BACKGROUND, encode_form, pack_message

ENCODER = "-c:v libx264 -preset {preset} -crf {crf} -pix_fmt yuv420p".format(**H264.options(90))
TAGS = "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -color_range tv"
TO_709 = "scale=out_color_matrix=bt709:out_range=tv"
# The background is decoded and converted once, and then repeated.
SCENE = f"[2:v]format=rgb24,{TO_709},format=yuv420p,loop=-1:1,settb=1/30,setpts=N[scene];[1:v]format=gray"
GRAPHS = {
    "overlay": f"{SCENE}[mask];[0:v][mask]alphamerge[cut];[scene][cut]overlay=shortest=1",
    "maskedmerge": f"{SCENE},split[full][half];[half]scale=iw/2:ih/2:flags=area,split[u][v];"
    "[full][u][v]mergeplanes=0x001020:yuv420p[mask];[scene][0:v][mask]maskedmerge",
}
CLIP_FRAMES = 150


def make_clips(generator, directory, size):
    """Five seconds of a moving image and its mask, and a background."""
    frames = [
        [cv2.resize(array, size, interpolation=cv2.INTER_AREA) for array in generator.get_frame(index, 0)]
        for index in range(CLIP_FRAMES)
    ]
    for index, (name, layout) in enumerate((("video", "rgb24"), ("mask", "gray"))):
        source = f"-f rawvideo -pix_fmt {layout} -s {size[0]}x{size[1]} -r 30 -i - -vf {TO_709} {TAGS} {ENCODER}"
        ffmpeg(source, directory / f"{name}5.mp4", input=b"".join(pair[index].tobytes() for pair in frames))
        for seconds in (30, 300):
            ffmpeg(
                f"-stream_loop {seconds // 5 - 1} -i",
                directory / f"{name}5.mp4",
                "-c copy",
                directory / f"{name}{seconds}.mp4",
            )
    (directory / "scene.jpg").write_bytes(encode(cv2.resize(generator.background, size), "jpeg", quality=90))


def run_ffmpeg_baseline(directory, seconds, graph, output):
    inputs = [
        word for name in (f"video{seconds}.mp4", f"mask{seconds}.mp4", "scene.jpg") for word in ("-i", directory / name)
    ]
    ffmpeg(*inputs, f"-filter_complex {graph} -r 30 -frames:v {seconds * 30} {TAGS} {ENCODER}", directory / output)


def compute_psnrs(directory, *names):
    """In dB, against the exact blend of the decoded inputs, on every tenth frame."""
    images, masks, *results = (
        decode_video(directory / f"{name}.mp4")[::10].copy() for name in ("video5", "mask5", *names)
    )
    ideal = blend(decode((directory / "scene.jpg").read_bytes()), images, masks[..., 1])
    return [psnr(result, ideal) for result in results]


def run_command(directory, seconds):
    words = f"run video{seconds}.mp4 -o ours.mp4 --mask mask{seconds}.mp4 --background scene.jpg"
    subprocess.run([*COMMAND, *words.split()], cwd=directory, env=create_environment(), check=True)


def create_body(directory, seconds):
    names = {"video": f"video{seconds}.mp4", "mask": f"mask{seconds}.mp4", "background": "scene.jpg"}
    return encode_form(**{field: (directory / name).read_bytes() for field, name in names.items()})


def post_video(server, directory, body):
    (directory / "ours.mp4").write_bytes(post_all(server.port, [body], 1, 1, "videos").results[0])


def compare_with_ffmpeg(work, directory, seconds, ours, target, rounds):
    theirs = {
        name: partial(run_ffmpeg_baseline, directory, seconds, graph, f"{name}.mp4") for name, graph in GRAPHS.items()
    }
    times = time_interleaved({"ours": ours, **theirs}, rounds)
    assert {get_track(directory / f"{name}.mp4")["nb_frames"] for name in times} == {str(seconds * 30)}
    baseline = min(GRAPHS, key=times.get)
    detail = f"{seconds * 30 / times['ours']:.0f} fps against {baseline}'s {seconds * 30 / times[baseline]:.0f}"
    if seconds == 5:
        detail += "; {:.2f} dB against {:.2f}".format(*compute_psnrs(directory, "ours", baseline))
    sizes = [(directory / f"{name}.mp4").stat().st_size for name in ("ours", baseline)]
    report_ratio(work, times[baseline] / times["ours"], target, f"{detail}; size {sizes[0] / sizes[1]:.2f}")


def encode_access_units(path):
    ffmpeg(
        "-i",
        path,
        "-vf scale=1280:720 -c:v libx264 -preset veryfast -tune zerolatency -pix_fmt yuv420p",
        live := Path(tempfile.mktemp(".h264")),
    )
    with av.open(live) as clip:
        live.unlink()
        return [bytes(packet) for packet in clip.demux() if packet.size]


def measure_live(server, directory):
    opening = [serialize_message(pack_message((directory / "scene.jpg").read_bytes(), kind=BACKGROUND))]
    messages = [
        serialize_message(pack_message(*pair))
        for pair in zip(*(encode_access_units(directory / f"{name}5.mp4") for name in ("video", "mask")), strict=True)
    ]
    run = stream_all(
        server.port, {"codec": "h264", "mask_codec": "h264", "mode": "live"}, opening, messages, 600, rate=30
    )
    detail = f"{run.dropped} of 600 dropped; p50 {run.get_latency_ms(50):.1f} ms"
    report_result(
        "Live 720p H.264 at 30 fps: p99 delay",
        f"{run.get_latency_ms(99):.1f} ms",
        "66.7 ms",
        not run.dropped and run.get_latency_ms(99) < 66.7,
        detail,
    )
    call = DATA / "clips" / "webcam_two_720p.mp4"
    if not (call.exists() and (ROOT / ".models" / "selfie.onnx").exists()):
        return print("The person stream needs the test clips and `make test-models`.")
    messages = [serialize_message(pack_message(unit)) for unit in encode_access_units(call)]
    run = stream_all(server.port, {"codec": "h264"}, opening, messages, 4 * len(messages))
    return report_result(
        "A 720p H.264 stream with the fast person matte", f"{run.rate:.0f} fps", "60 fps", run.rate >= 60
    )


def measure_memory(directory):
    peaks = []
    for seconds in (30, 300):
        with Server(processes=DEFAULT_PROCESSES) as server:
            post_video(server, directory, create_body(directory, seconds))
            peaks.append(server.get_peak_memory() >> 20)
    detail = f"{peaks[1]} MiB against {peaks[0]}"
    report_result(
        "Peak memory, 5 minutes of 720p over 30 s",
        f"{peaks[1] / peaks[0]:.2f}x",
        "at most 1.1x",
        peaks[1] <= 1.1 * peaks[0],
        detail,
    )


def measure(generator, arguments):
    for size in ((1280, 720), (1920, 1080)):
        with tempfile.TemporaryDirectory() as name, Server(processes=DEFAULT_PROCESSES) as server:
            make_clips(generator, directory := Path(name), size)
            compare_with_ffmpeg(
                f"{size[1]}p video through a server",
                directory,
                5,
                partial(post_video, server, directory, create_body(directory, 5)),
                1.2,
                5,
            )
            compare_with_ffmpeg(
                f"{size[1]}p video through `mattestream run`, 30 s",
                directory,
                30,
                partial(run_command, directory, 30),
                1,
                3,
            )
            if size[1] == 720:
                measure_live(server, directory)
                measure_memory(directory)
