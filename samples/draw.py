"""Draws the sample images in this directory: python samples/draw.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIZE, SCALE = (640, 360), 4  # drawn large, then reduced, for soft edges
FOLDER = Path(__file__).parent


def canvas(top, bottom):
    rows = np.linspace(top, bottom, SIZE[1] * SCALE).astype(np.uint8)
    return Image.fromarray(np.repeat(rows[:, None], SIZE[0] * SCALE, axis=1))


def paint(image, shapes, color=None):
    draw = ImageDraw.Draw(image)
    for kind, points, fill in shapes:
        getattr(draw, kind)([value * SCALE for value in points], fill=color or fill)
    return image


def save(image, name):
    image.reduce(SCALE).save(FOLDER / name, quality=90, optimize=True)


ROOM = [
    ("rectangle", (0, 290, 640, 360), "#8a7660"),
    ("rectangle", (40, 50, 190, 190), "#f4f1ea"),
    ("rectangle", (48, 58, 111, 182), "#a9c4d4"),
    ("rectangle", (119, 58, 182, 182), "#a9c4d4"),
    ("rectangle", (470, 150, 610, 158), "#6b5844"),
    *[("rectangle", (478 + 21 * n, 95 + 7 * (n % 3), 495 + 21 * n, 150), f"hsl({50 * n}, 35%, 50%)") for n in range(6)],
]
PERSON = [
    ("ellipse", (195, 235, 445, 520), "#d9482b"),
    ("ellipse", (296, 190, 344, 262), "#c98d66"),
    ("ellipse", (252, 62, 388, 200), "#33241c"),
    ("ellipse", (264, 92, 376, 222), "#e0a67e"),
    ("ellipse", (292, 144, 302, 156), "#33241c"),
    ("ellipse", (338, 144, 348, 156), "#33241c"),
    ("ellipse", (304, 184, 336, 194), "#a8503c"),
]
SHORE = [
    ("ellipse", (470, 60, 560, 150), "#fff3c4"),
    ("polygon", (0, 230, 90, 120, 160, 190, 220, 150, 330, 230), "#4b4a7a"),
    ("rectangle", (0, 230, 640, 360), "#1f6f93"),
    ("ellipse", (-200, 310, 840, 520), "#ecd29b"),
]

save(paint(paint(canvas((205, 198, 184), (176, 168, 152)), ROOM), PERSON), "photo.jpg")
save(paint(canvas(0, 0), PERSON, "white"), "mask.png")
save(paint(canvas((70, 110, 200), (255, 190, 130)), SHORE), "background.jpg")
