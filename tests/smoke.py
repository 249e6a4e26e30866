"""Checks an installed `mattestream` command, which may use another Python: `python -m tests.smoke COMMAND`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests import needs
from tests.clips import decode_video, write_clip
from tests.images import NAVY, RED, create_left_mask, create_solid, decode, encode, get_quadrant_colors, max_difference
from tests.servers import Server, create_environment


def check_serve(command):
    needs.require_model("selfie")
    photo = needs.require_data("stills/portrait_1080p.jpg")
    with Server(command=[command]) as server:
        response = server.post("composite", image=photo, model="fast", color="navy", format="png")
        assert server.http.get("/").status_code == server.http.get("/web/main.js").status_code == 200
    assert response.status_code == 200, response.text
    result = decode(response.content, "RGB").astype(int)
    is_subject = np.abs(result - decode(photo.read_bytes(), "RGB")).max(axis=2) <= 8
    is_background = (result == NAVY).all(axis=2)
    assert is_subject.mean() > 0.1
    assert is_background.mean() > 0.1


def check_run(command, directory):
    write_clip(directory / "in.mp4", [create_solid(RED)] * 3)
    (directory / "mask.png").write_bytes(encode(create_left_mask()))
    arguments = ["run", "in.mp4", "-o", "out.mp4", "--mask", "mask.png", "--color", "navy"]
    with Server(command=[command]) as server:
        for flags in ([], ["--server", server.url]):
            subprocess.run([command, *arguments, *flags], cwd=directory, env=create_environment(), check=True)
            assert (
                max_difference(
                    [get_quadrant_colors(frame)[:2] for frame in decode_video(directory / "out.mp4")], [[RED, NAVY]] * 3
                )
                <= 6
            )
        assert server.get_metric("requests_total", route="/v1/jobs", status="202") == 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check_serve(Path(sys.argv[1]).absolute())
        check_run(Path(sys.argv[1]).absolute(), Path(name))
    print("Smoke test passed.")
