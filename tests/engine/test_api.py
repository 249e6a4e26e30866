"""The Python API."""

import gc
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, ImageCms

import mattestream
from mattestream import Engine, Problem
from mattestream.media.video.decoder import VideoDecoder
from mattestream.media.video.writer import VideoWriter
from tests import needs
from tests.clips import decode_video, write_clip
from tests.images import (
    BLUE,
    GREEN,
    NAVY,
    RED,
    WHITE,
    blend,
    create_left_mask,
    create_noise,
    create_quadrants,
    create_solid,
    decode,
    encode,
    get_quadrant_colors,
    max_difference,
)
from tests.servers import create_environment, wait_until

MASK = create_left_mask()


@pytest.fixture(scope="module")
def engine():
    with Engine(device="cpu") as opened:
        yield opened


def test_array_gives_array(engine):
    image, mask = create_noise(), create_noise(channels=1, seed=1)
    result = engine.composite_image(image, mask=mask, color="navy")
    assert np.array_equal(result, blend(NAVY, image, mask))
    assert result.flags.writeable
    assert get_quadrant_colors(engine.composite_image(create_solid(RED), mask=MASK))[:2].tolist() == [
        [*RED, 255],
        [0, 0, 0, 0],
    ]


@pytest.mark.parametrize(
    "mask",
    [MASK > 0, MASK / 255, MASK // 255, (MASK // 255).astype(int), MASK.astype(np.uint16) * 257, MASK[..., None],
     MASK[::2, ::2].repeat(2, 1).repeat(2, 0)[::-1], Image.fromarray(MASK), Image.fromarray(MASK > 0), encode(MASK)],
    ids=range(10),
)  # fmt: skip
def test_mask_types(engine, mask):
    assert np.array_equal(
        engine.composite_image(create_solid(RED), mask=mask, color="navy"), blend(NAVY, create_solid(RED), MASK)
    )


@pytest.mark.parametrize(
    "image", [create_quadrants()[..., ::-1][..., ::-1], np.asfortranarray(create_quadrants()), create_quadrants() / 255]
)
def test_array_layouts_and_floats(engine, image):
    assert np.array_equal(engine.composite_image(image, mask=create_solid(255), color="navy"), create_quadrants())


def test_pil_image_gives_upright_pil_image_with_its_metadata(engine):
    exif = Image.Exif()
    exif[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image = Image.open(io.BytesIO(encode(create_quadrants(), exif=exif, dpi=(300, 300), icc_profile=profile)))
    result = engine.composite_image(image, mask=create_solid(255, (48, 64)), background=Image.new("RGB", (4, 4)))
    assert (result.mode, result.size, result.info["dpi"]) == ("RGB", (48, 64), (300, 300))
    assert max_difference(get_quadrant_colors(np.asarray(result)), [BLUE, RED, WHITE, GREEN]) == 0


@pytest.mark.parametrize("form", ["str", "path", "bytes", "bytearray", "file"])
def test_file_gives_encoded_bytes(engine, tmp_path, form):
    (path := tmp_path / "写真 1.jpg").write_bytes(data := encode(create_solid(RED), "jpeg"))
    source = {"str": str(path), "path": path, "bytes": data, "bytearray": bytearray(data), "file": io.BytesIO(data)}[
        form
    ]
    result = engine.composite_image(source, mask=MASK, background=create_solid(NAVY))
    assert result.startswith(b"\xff\xd8")
    assert max_difference(get_quadrant_colors(decode(result))[:2], [RED, NAVY]) <= 3


def test_default_engine_cuts_out_a_person():
    needs.require_model("modnet")
    photo = needs.require_data("stills/portrait_1080p.jpg")
    code = f"import sys, mattestream; sys.stdout.buffer.write(mattestream.composite_image({str(photo)!r}))"
    cutout = decode(subprocess.check_output([sys.executable, "-c", code], env=create_environment()))
    assert 0.15 < cutout[..., 3].mean() / 255 < 0.5


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"colour": "red"}, Problem, "'colour' is not known"),
        ({"format": "png"}, Problem, "format: pixels give pixels"),
        ({"background": create_solid(NAVY), "blur": 3}, Problem, "background and blur"),
        ({"image": np.zeros((3, 48, 64), np.uint8)}, Problem, r"image: the array has shape \(3, 48, 64\)"),
        ({"image": [[1]]}, TypeError, "image is a list"),
        ({"image": b""}, Problem, "image: "),
        ({"mask": "no-such-mask.png"}, FileNotFoundError, "no-such-mask.png"),
    ],
)
def test_invalid_arguments(engine, arguments, error, message):
    with pytest.raises(error, match=message):
        engine.composite_image(**{"image": create_solid(RED), "mask": MASK, **arguments})


def test_invalid_settings():
    with pytest.raises(Problem, match="'wrokers' is not known"):
        Engine(wrokers=2)
    with pytest.raises(Problem, match="device: 'tpu' is not known"):
        Engine(device="tpu")


def test_closed_engine_raises():
    with Engine(device="cpu") as engine:
        pass
    with pytest.raises(RuntimeError, match="closed"):
        engine.composite_image(create_solid(RED), mask=MASK)


def test_session_pipelines_frames_from_a_reused_buffer(engine):
    def read_camera():
        buffer = create_solid(RED)
        for index in range(50):
            buffer[...] = index
            yield buffer, MASK

    with engine.open_session(color="navy") as session:
        assert [result[0, 0, 0] for result in session.process_frames(read_camera())] == list(range(50))


def test_session_updates(engine):
    with engine.open_session(background=create_solid(GREEN)) as session:
        colors = [session.process_frame((create_solid(RED), MASK))[0, -1].tolist()]
        for changes in (
            {"color": "navy"},
            {"background": encode(create_solid(BLUE))},
            {"overlay": create_solid(WHITE)},
        ):
            session.update_options(**changes)
            with pytest.raises(Problem):
                session.update_options(background=b"not an image", invert=True)
            colors.append(session.process_frame(create_solid(RED), MASK)[0, -1].tolist())
        session.update_options(background=None, overlay=None)
        assert session.process_frame(create_solid(RED), MASK)[0, -1].tolist() == [0, 0, 0, 0]
    assert max_difference(colors, [GREEN, NAVY, BLUE, WHITE]) == 0


def test_64_threads_share_one_engine(engine):
    def run_thread(index):
        image, mask, background = (
            create_noise(seed=index),
            create_noise(channels=1, seed=index + 100),
            create_noise(seed=index + 200),
        )
        with engine.open_session(background=background) as session:
            results = list(session.process_frames([(image, mask)] * 5))
        results.append(decode(engine.composite_image(encode(image), mask=mask, background=encode(background))))
        return all(np.array_equal(result, blend(background, image, mask)) for result in results)

    with ThreadPoolExecutor(64) as pool:
        assert all(pool.map(run_thread, range(128)))


@pytest.mark.parametrize(
    "options", [{"result": "matte"}, {"color": "navy", "roi": (0, 0, 40, 40)}, {"blur": 3}, {"matte": "chroma"}, {}]
)
def test_result_shares_no_memory_with_the_unchanged_inputs(engine, options):
    image, mask = create_solid(GREEN).copy(), MASK.copy()
    image[12:36, 16:48] = RED
    originals = image.copy(), mask.copy()
    result = engine.composite_image(image, mask=mask, **options)
    for array, original in zip((image, mask), originals, strict=True):
        assert np.array_equal(array, original)
        assert not np.shares_memory(result, array)


def test_video(engine, tmp_path):
    clip, fractions = write_clip(tmp_path / "in.mp4", [create_solid(RED)] * 12), []
    engine.composite_video(
        clip, tmp_path / "out.webm", mask=MASK, background=create_solid(NAVY), on_progress=fractions.append
    )
    frames = decode_video(tmp_path / "out.webm")
    assert len(frames) == 12
    assert max_difference(get_quadrant_colors(frames[-1])[:2], [RED, NAVY]) <= 6
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < 0.5 < fractions[-1] == 1


@pytest.mark.parametrize("cancel_fraction", [0.5, 2])
def test_video_frees_its_codecs_without_a_garbage_collection(engine, tmp_path, cancel_fraction):
    def on_progress(fraction):
        if fraction > cancel_fraction:
            raise LookupError

    def count_codec_owners():
        return sum(type(each) in (VideoDecoder, VideoWriter) for each in gc.get_objects())

    clip = write_clip(tmp_path / "in.mp4", [create_solid(RED)] * 30)
    gc.collect()
    gc.disable()
    try:
        initial_count = count_codec_owners()
        with suppress(LookupError):
            engine.composite_video(clip, tmp_path / "out.mp4", mask=clip, background=clip, on_progress=on_progress)
        wait_until(lambda: count_codec_owners() <= initial_count, 10)
    finally:
        gc.enable()
    assert (tmp_path / "out.mp4").exists() == (cancel_fraction > 1)


def test_failed_video_leaves_every_file_unchanged(engine, tmp_path):
    clip = write_clip(tmp_path / "in.mp4", [create_solid(RED)] * 12)
    original = clip.read_bytes()
    with pytest.raises(ZeroDivisionError):
        engine.composite_video(clip, tmp_path / "out.mp4", mask=MASK, blur=2, on_progress=lambda fraction: 1 / 0)
    with pytest.raises(Problem, match="is also an input"):
        engine.composite_video(clip, clip, mask=MASK, blur=2)
    with pytest.raises(Problem, match="output"):
        engine.composite_video(clip, tmp_path / "out.avi", mask=MASK, blur=2)
    assert list(tmp_path.iterdir()) == [clip]
    assert clip.read_bytes() == original


def test_import_changes_no_process_state():
    code = """
import cv2, gc, logging, numba, os, signal, sys, threading, warnings
from PIL import Image
def get_state():
    return (cv2.getNumThreads(), Image.MAX_IMAGE_PIXELS, dict(os.environ), gc.get_threshold(), threading.active_count(),
            logging.getLogger("PIL").level, logging.root.handlers[:], signal.getsignal(signal.SIGINT),
            [each for each in warnings.filters if "PIL" in str(each)])
before = get_state()
from mattestream import *
assert get_state() == before
assert not {"fastapi", "starlette", "uvicorn", "onnxruntime", "torch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(hasattr(mattestream, name) for name in mattestream.__all__)


def test_onnx_runtime_telemetry_is_disabled(tmp_path):
    needs.require_model("selfie")
    variables = {
        name: value for name, value in create_environment().items() if not name.startswith(("ORT_", "XDG_", "CI"))
    }
    code = "import mattestream, numpy; mattestream.open_session().process_frame(numpy.zeros((48, 64, 3), 'u1'))"
    subprocess.run([sys.executable, "-c", code], env=variables | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*icrosoft*"))
