"""Inputs at each size, from images that the headline benchmark does not use."""

from functools import cache

import av
import cv2
import numpy as np
import pillow_heif
from PIL import Image

from tests.images import blend, encode
from tests.needs import DATA

pillow_heif.register_heif_opener()

SIZES = {"180p": (320, 180), "480p": (854, 480), "1080p": (1920, 1080), "4K": (3840, 2160), "24MP": (6000, 4000)}
_SAVING = {"jpeg": {"quality": 90}, "webp": {"quality": 90, "method": 1}, "avif": {"quality": 80, "speed": 10}}
_SAVING |= {"heif": {"quality": 50, "enc_params": {"preset": "ultrafast"}}, "png": {"compress_level": 3}, "tiff": {}}


@cache
def footage():
    """Frames of a video call, and their model-labelled masks."""
    clips = {"webcam_two_720p.mp4": "rgb24", "webcam_two_720p_mask.mkv": "gray"}
    return [
        [frame.to_ndarray(format=layout) for frame in av.open(DATA / "clips" / name).decode(video=0)]
        for name, layout in clips.items()
    ]


class Material:
    def __init__(self, name):
        self.name, self.size = name, SIZES[name]
        self.pixels = self.size[0] * self.size[1]
        self.file = cache(self._file)
        # Enlarged footage is smoother than any camera's, which would flatter the codecs.
        grain = np.random.default_rng(0).integers(0, 4, self.size[::-1], np.uint8)
        self._grain = cv2.merge([grain] * 3)

    def array(self, what, index=0):
        images, masks = footage()
        if what in ("image", "mask"):
            return self._resize((images if what == "image" else masks)[index % len(images)], index)
        if what in ("lemur", "lemur mask"):
            photo = Image.open(DATA / "stills" / f"{what.replace(' ', '_')}.png")
            pixels = np.asarray(photo.convert("RGB" if what == "lemur" else "L"))
            return self._resize(pixels[index % 16 :, index % 16 :], index)
        if what == "small mask":
            return cv2.resize(masks[index % len(masks)], (256, 256), interpolation=cv2.INTER_AREA)
        if what == "cut-out":
            return np.dstack([self.array("image", index), self.array("mask", index)])
        if what == "green screen":
            return blend((40, 170, 70), self.array("image", index), self.array("mask", index))
        landscape = np.asarray(Image.open(DATA / "exif" / "Landscape_1.jpg"))
        if what == "logo":
            size = (self.size[0] // 8 * 2, self.size[1] // 8 * 2)
            return np.dstack([cv2.resize(landscape, size), cv2.resize(masks[0], size)])
        return {"photo": landscape, "scene": cv2.resize(landscape, self.size, interpolation=cv2.INTER_AREA)}[what]

    def _resize(self, source, index):
        method = cv2.INTER_AREA if self.size[0] < source.shape[1] else cv2.INTER_LINEAR
        resized = cv2.resize(source, self.size, interpolation=method)
        has_grain = source.ndim == 3 and self.size[0] > 1280
        return cv2.add(resized, np.roll(self._grain, 7 * index, 0)) if has_grain else resized

    def _file(self, what, format, index=0):
        return encode(self.array(what, index), format, **_SAVING[format])
