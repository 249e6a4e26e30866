"""`baseline.py` on a video, for what FFmpeg cannot do.

python -m benchmarks.wide.baseline_video VIDEO SCENE OUTPUT JSON
"""

import json
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import av
import cv2

from .baseline import OpenCVBaseline
from .baseline_networks import CORE_COUNT, create_video_predictor, is_recurrent


def composite_video(video, scene_path, output, options, x264_options):
    library, scene, predict = OpenCVBaseline(), cv2.imread(scene_path), create_video_predictor(options)

    def composite_frame(av_frame):
        result = library.compose(av_frame.to_ndarray(format="bgr24"), None, scene, None, options, predict)
        return av.VideoFrame.from_ndarray(cv2.cvtColor(result, cv2.COLOR_BGR2YUV_I420), "yuv420p")

    threads = ThreadPoolExecutor(1 if is_recurrent(options) else CORE_COUNT)
    with av.open(video) as source, av.open(output, "w") as target, threads:
        stream, in_flight = target.add_stream("libx264", 30, x264_options), deque()
        stream.cctx.height, stream.cctx.width = scene.shape[:2]
        stream.cctx.thread_type = source.streams.video[0].cctx.thread_type = "AUTO"
        for av_frame in source.decode(video=0):
            in_flight.append(threads.submit(composite_frame, av_frame))
            if len(in_flight) > CORE_COUNT + 1:
                target.mux(stream.encode(in_flight.popleft().result()))
        for av_frame in [*(future.result() for future in in_flight), None]:
            target.mux(stream.encode(av_frame))


if __name__ == "__main__":
    composite_video(*sys.argv[1:4], *json.loads(sys.argv[4]))
