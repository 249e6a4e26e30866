"""Small test images, encoded and decoded with Pillow."""

import io

import numpy as np
from PIL import Image

RED, GREEN, BLUE, NAVY, WHITE, BLACK = (220, 30, 30), (30, 200, 40), (30, 40, 220), (0, 0, 128), (255,) * 3, (0,) * 3


def create_solid(color, size=(64, 48)):
    return np.full((size[1], size[0], *np.shape(color)), color, np.uint8)


def create_left_mask(size=(64, 48)):
    """A mask whose left half is the subject."""
    mask = create_solid(0, size)
    mask[:, : size[0] // 2] = 255
    return mask


def create_quadrants(size=(64, 48)):
    """Red and green above blue and white, so that any rotation or flip is detectable."""
    pixels, x, y = create_solid(WHITE, size), size[0] // 2, size[1] // 2
    pixels[:y, :x], pixels[:y, x:], pixels[y:, :x] = RED, GREEN, BLUE
    return pixels


def create_noise(size=(64, 48), channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], channels), np.uint8).squeeze()


def encode(pixels, format="png", **options):
    file = io.BytesIO()
    (Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels).save(file, format, **options)
    return file.getvalue()


def decode(data, mode=None):
    image = Image.open(io.BytesIO(data))
    return np.asarray(image.convert(mode) if mode else image)


def blend(background, foreground, mask):
    weight = mask.astype(np.int32)[..., None]
    return ((2 * (foreground * weight + np.asarray(background) * (255 - weight)) + 255) // 510).astype(np.uint8)


def get_quadrant_colors(pixels):
    """The colors in the center of each quadrant."""
    height, width = pixels.shape[:2]
    return pixels[[height // 4, height * 3 // 4]][:, [width // 4, width * 3 // 4]].reshape(4, -1).squeeze()


def max_difference(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second, int)).max()


def psnr(first, second):
    return 10 * np.log10(255**2 / max(np.mean((np.asarray(first, np.float32) - second) ** 2), 1e-9))
