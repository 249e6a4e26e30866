"""Send a camera, or anything else that FFmpeg opens, and pipe the result to a player.

python examples/live.py http://127.0.0.1:8000 /dev/video0 | ffplay -fflags nobuffer -probesize 32 -f h264 -
"""

import sys

import av

from mattestream.client import Client

url, source = sys.argv[1:]

with (
    av.open(source) as camera,
    Client(url) as client,
    client.stream("jpeg", output_codec="h264", mode="live", color="navy") as stream,
):
    frames = (frame.to_ndarray(format="rgb24") for frame in camera.decode(video=0))
    for result in stream.map(frames):
        sys.stdout.buffer.write(result.data)
        sys.stdout.buffer.flush()
