"""Each video option against the FFmpeg command for it, with the same mask and x264 settings."""

import shutil
from functools import partial

from tests.clips import decode_video, ffmpeg
from tests.images import psnr
from tests.needs import DATA

from .comparison import compare_speed

X264 = "-c:v libx264 -preset veryfast -crf 18 -pix_fmt yuv420p"


def measure_videos(engine, directory, use_cpu_time):
    clip, long_clip, screen = (directory / name for name in ("clip.mp4", "long.mp4", "screen.mp4"))
    ffmpeg("-i", DATA / "clips/webcam_two_720p.mp4", "-vf setpts=N/30/TB -r 30 -t 2 -g 30", X264, clip)
    ffmpeg("-stream_loop 29 -i", clip, "-c copy", long_clip)
    ffmpeg("-f lavfi -i testsrc2=s=1920x1080:r=30:d=2", X264, "-colorspace bt709", screen)
    ffmpeg("-i", DATA / "clips/webcam_two_720p_mask.mkv", "-frames:v 1 -pix_fmt gray", mask := directory / "mask.png")
    ours, theirs, frames = directory / "ours.mp4", directory / "ffmpeg.mp4", directory / "frames"
    composite = partial(engine.composite_video, mask=mask)

    def write_sequence(write):
        shutil.rmtree(frames, ignore_errors=True)
        frames.mkdir()
        write(frames / "%04d.png")

    on_white = "-filter_complex [0][1]alphamerge[a];color=white:s=1280x720:r=30[b];[b][a]overlay=shortest=1"
    in_corner = "-filter_complex [0][1]alphamerge,scale=768:432[a];[2][a]overlay=W-w:H-h"
    layout = {"canvas_size": "background", "scale": 0.4, "position": "bottom-right"}
    cases = {
        "start_time, end_time: 2 s of 60 s": (
            partial(composite, long_clip, ours, color="white", start_time=50.5, end_time=52.5),
            partial(ffmpeg, "-ss 50.5 -to 52.5 -i", long_clip, "-i", mask, on_white, X264, theirs),
        ),
        "the presenter recipe": (
            partial(composite, clip, ours, background=screen, **layout),
            partial(ffmpeg, "-i", clip, "-i", mask, "-i", screen, in_corner, X264, theirs),
        ),
    }
    for name, (our_call, baseline) in cases.items():
        our_call(), baseline()
        assert psnr(decode_video(ours)[::10], decode_video(theirs)[::10]) > 28, f"{name}: the results differ"
        compare_speed(f"{name}, against FFmpeg", our_call, baseline, 3, use_cpu_time)
    compare_speed(
        "an RGBA PNG sequence, against FFmpeg",
        partial(write_sequence, partial(composite, clip, end_time=0.5)),
        partial(write_sequence, partial(ffmpeg, "-to 0.5 -i", clip, "-i", mask, "-filter_complex alphamerge")),
        3,
        use_cpu_time,
    )
