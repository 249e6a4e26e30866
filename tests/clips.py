"""Small videos, made and read with the `ffmpeg` command, which shares no build with the server's library."""

import json
import subprocess

import av
import numpy as np

from tests.needs import require_program

H264 = "-c:v libx264 -qp 1 -pix_fmt yuv420p"


def ffmpeg(*arguments, input=None):
    """Strings are split at spaces, and paths are not."""
    argv = [word for item in arguments for word in (item.split() if isinstance(item, str) else [str(item)])]
    process = subprocess.run(
        [require_program("ffmpeg"), "-v", "error", "-y", *argv], input=input or b"", capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


def write_clip(path, frames, settings=H264, rate=30, inputs=""):
    frames = np.asarray(frames)
    layout = "gray" if frames.ndim == 3 else "rgb24" if frames.shape[3] == 3 else "rgba"
    raw = f"-f rawvideo -pix_fmt {layout} -s {frames.shape[2]}x{frames.shape[1]} -r {rate} -i -"
    ffmpeg(raw, inputs, settings, path, input=frames.tobytes())
    return path


def probe_file(path, *arguments):
    command = [
        require_program("ffprobe"),
        "-v",
        "error",
        "-of",
        "json",
        "-show_streams",
        "-show_format",
        *arguments,
        path,
    ]
    return json.loads(subprocess.check_output(command))


def get_track(path, kind="video"):
    return next((stream for stream in probe_file(path)["streams"] if stream["codec_type"] == kind), None)


def get_frame_times(path):
    return [float(frame["pts_time"]) for frame in probe_file(path, "-select_streams", "v", "-show_frames")["frames"]]


def decode_video(path, layout="rgb24"):
    """Decodes every frame, with the display rotation applied."""
    video = get_track(path)
    is_rotated = any(abs(side.get("rotation", 0)) == 90 for side in video.get("side_data_list", []))
    size = (video["width"], video["height"]) if is_rotated else (video["height"], video["width"])
    decoder = "-c:v libvpx-vp9" if video["codec_name"] == "vp9" else ""
    precise = "-sws_flags +accurate_rnd+full_chroma_int"
    raw = ffmpeg(decoder, "-i", path, f"-fps_mode passthrough {precise} -f rawvideo -pix_fmt {layout} -")
    return np.frombuffer(raw, np.uint8).reshape(-1, *size, {"rgb24": 3, "rgba": 4}[layout])


def find_beeps(path):
    """The start time of each loud interval in the first audio track."""
    raw = ffmpeg("-copyts -i", path, "-map 0:a:0 -af aresample=48000:async=1:first_pts=0 -ac 1 -f f32le -")
    times = np.flatnonzero(np.abs(np.frombuffer(raw, "f4")) > 0.2) / 48000
    return times[np.diff(times, prepend=-1) > 0.1].tolist()


def encode_packets(frames, codec, key_frame_interval=1000, quantizer=4):
    """One access unit a frame, as a live sender makes them."""
    encoder = av.CodecContext.create({"h264": "libx264", "vp8": "libvpx", "vp9": "libvpx-vp9"}[codec], "w")
    encoder.height, encoder.width = frames[0].shape[:2]
    encoder.pix_fmt, encoder.gop_size = "yuv420p", key_frame_interval
    level = str(quantizer)
    x264 = {"preset": "veryfast", "tune": "zerolatency", "qp": level, "sc_threshold": "0"}
    vpx = {"lag-in-frames": "0", "deadline": "realtime", "cpu-used": "8", "b": "50M"}
    encoder.options = x264 if codec == "h264" else vpx | dict.fromkeys(("crf", "qmin", "qmax"), level)
    result = []
    for index, frame in enumerate(frames):
        av_frame = av.VideoFrame.from_ndarray(frame, "gray" if frame.ndim == 2 else "rgb24")
        av_frame = av_frame.reformat(format="yuv420p", dst_color_range="MPEG")
        av_frame.pts = index
        (packet,) = encoder.encode(av_frame)
        result.append(bytes(packet))
    return result


def decode_packets(units, codec):
    decoder = av.CodecContext.create(codec, "r")
    decoder.thread_count = 1
    decoder.options = {"err_detect": "explode"}
    return [av_frame.to_ndarray(format="rgb24") for unit in units for av_frame in decoder.decode(av.Packet(unit))]
