"""Subjects with known alpha, composited over backgrounds."""

import io
from functools import cache
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from PIL import Image

from mattestream.frame import ColorSpace, Frame
from mattestream.imaging.frames import convert_frame

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"
VIDEO_SPACE = ColorSpace("bt601", full_range=False)

# The product's constants are chosen on `tuning`. Published figures come from `report`.
BACKGROUNDS = {"tuning": ("room", "waterfall"), "report": ("park", "gallery", "study")}
SCREENS = {"tuning": ((60, 165, 75), (25, 140, 85)), "report": ((45, 175, 60), (85, 160, 55), (20, 150, 70))}


class LabelledClip(NamedTuple):
    frames: list  # the input
    alphas: list  # the ground truth, 0-255
    colors: list  # the foreground RGB


def read_image(name):
    return np.asarray(Image.open(DATA / name).convert("RGB"))


def read_clip(name, pixel_format="rgb24"):
    with av.open(DATA / "clips" / name) as container:
        return [frame.to_ndarray(format=pixel_format) for frame in container.decode(video=0)]


@cache
def load_background(name, size):
    loaders = {
        "room": lambda: read_image("stills/background_room_1080p.jpg"),
        "waterfall": lambda: read_image("exif/Landscape_1.jpg"),
        "park": lambda: read_image("stills/background_park_1080p.jpg"),
        "gallery": lambda: read_clip("full_length_432p.mp4")[-1],  # after the visitor has left
        "study": lambda: read_clip("film_1920x800.mp4")[-1][:315, :560],  # a corner with nobody in it
    }
    return cv2.resize(loaders[name](), size, interpolation=cv2.INTER_AREA)


def composite_over(color, alpha, background_image):
    weight = alpha[..., None] / np.float32(255)
    return color * weight + background_image * (1 - weight)


def capture_frame(image, noise=0, seed=0):
    noise_values = np.random.default_rng(seed).standard_normal(image.shape, np.float32) * noise if noise else 0
    return convert_frame(Frame((np.clip(image + noise_values, 0, 255).round().astype(np.uint8),)), VIDEO_SPACE)


@cache
def _read_dancer():
    return read_clip("dancer_rgba_360p.mkv", "rgba")


def load_dancer_cutouts(framing, frames):
    """The clip's first shot is full-length. Its second, from the waist up, is cropped and enlarged to 720p."""
    if framing == "full-length":
        return _read_dancer()[:90][frames]
    return [cv2.resize(rgba[:270, 80:560], (1280, 720)) for rgba in _read_dancer()[90:][frames]]


def composite_clip(cutouts, background_name, noise=0):
    colors, alphas = [rgba[..., :3] for rgba in cutouts], [rgba[..., 3] for rgba in cutouts]
    background_image = load_background(background_name, alphas[0].shape[::-1])
    images = (composite_over(color, alpha, background_image) for color, alpha in zip(colors, alphas, strict=True))
    return LabelledClip([capture_frame(image, noise, seed) for seed, image in enumerate(images)], alphas, colors)


def create_uneven_screen(rgb, size):
    """A hot spot, half the light in the far corner, and folds."""
    x, y = np.meshgrid(np.linspace(0, 1, size[0]), np.linspace(0, 1, size[1]))
    hot_spot = np.exp(-((x - 0.25) ** 2 + (y - 0.3) ** 2) / 0.3)
    light = 0.6 + 0.55 * hot_spot + 0.03 * np.sin(40 * x + 6 * y)
    return (light[..., None] * rgb + 14 * hot_spot[..., None] ** 3).astype(np.float32)


@cache
def load_lemur():
    """Its color and alpha. The photo's background is mixed into the fur.

    It is removed by Forte and Pitié's blur fusion, which uses the true alpha and shares no code with the product.
    """
    photo, alpha = read_image("stills/lemur.png").astype(np.float32), read_image("stills/lemur_mask.png")[..., 0]
    weight = np.dstack([alpha / np.float32(255)] * 3)
    foreground = background = photo
    for window in ((91, 91), (7, 7)):
        local_foreground, background = (
            cv2.blur(color * weight, window) / (cv2.blur(weight, window) + 1e-5)
            for color, weight in ((foreground, weight), (background, 1 - weight))
        )
        foreground = np.clip(
            local_foreground + weight * (photo - weight * local_foreground - (1 - weight) * background), 0, 255
        )
    return foreground.round().astype(np.uint8), alpha


def create_chroma_clip(rgb, frame_count=24):
    """The lemur drifts across an uneven screen, with sensor noise, and is encoded as H.264."""
    color, alpha = load_lemur()
    screen = create_uneven_screen(rgb, alpha.shape[::-1])
    colors, alphas = (
        [np.roll(each, 3 * index - 36, axis=1) for index in range(frame_count)] for each in (color, alpha)
    )
    frames = [
        capture_frame(composite_over(colors[index], alphas[index], screen), 2, index) for index in range(frame_count)
    ]
    return LabelledClip(round_trip_h264(frames), alphas, colors)


def to_av_frame(frame):
    packed = np.concatenate([plane.ravel() for plane in frame.planes]).reshape(-1, frame.size[0])
    return av.VideoFrame.from_ndarray(packed, "yuv420p")


def round_trip_h264(frames):
    file = io.BytesIO()
    width, height = frames[0].size
    with av.open(file, "w", "matroska") as container:
        stream = container.add_stream("libx264", 30, {"crf": "23", "threads": "1"}, width=width, height=height)
        for frame in [*map(to_av_frame, frames), None]:
            container.mux(stream.encode(frame))
    file.seek(0)
    with av.open(file) as container:
        packed = [frame.to_ndarray() for frame in container.decode(video=0)]
    return [Frame((each[:height], *each[height:].reshape(2, height // 2, width // 2)), VIDEO_SPACE) for each in packed]
