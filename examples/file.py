"""Blur the room behind the people in a video.

python examples/file.py http://127.0.0.1:8000 clip.mp4 out.mp4
"""

import sys

from mattestream.client import Client

url, clip, output = sys.argv[1:]

with Client(url) as client:
    client.video(clip, output, blur=20)
