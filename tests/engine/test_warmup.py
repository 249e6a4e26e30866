import numpy as np
from PIL import Image

from tests import needs
from tests.clips import write_clip
from tests.images import RED, create_left_mask, create_solid, encode
from tests.servers import Server


def compiled(server):
    return [line["message"] for line in server.read_log_lines() if line["message"].startswith("Compiling")]


def test_no_request_has_to_compile_a_loop(tmp_path):
    needs.require_model("selfie")
    photo = needs.require_data("stills/portrait_1080p.jpg")
    clip = write_clip(tmp_path / "in.mp4", [np.asarray(Image.open(photo).convert("RGB").resize((160, 90)))] * 3)
    keyed = create_solid((40, 170, 60))
    keyed[16:, 20:44] = RED
    with Server(env={"NUMBA_CACHE_DIR": str(tmp_path / "code")}) as server:
        before = compiled(server)
        for format in ("jpeg", "png"):
            for parts in (
                {"model": "fast"},
                {"blur": 2},
                {"matte": "chroma", "key_color": "green", "image": encode(keyed, "jpeg")},
                {"mask": encode(create_left_mask())},
            ):
                assert (
                    server.post("composite", format=format, **{"image": photo, "blur": 9, **parts}).status_code == 200
                )
        for parts in ({"blur": 9}, {"blur": 9, "model": "fast"}):
            assert server.post("videos", video=clip, **parts).status_code == 200
        clip = write_clip(tmp_path / "keyed.mp4", [keyed] * 3)
        assert server.post("videos", video=clip, matte="chroma", key_color="green").status_code == 200
        assert before
        assert compiled(server) == before
