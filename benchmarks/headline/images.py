"""Generates any number of distinct 1080p frames and masks from a few images."""

import cv2
import numpy as np
from PIL import Image

SIZE = (1920, 1080)


class FrameGenerator:
    def __init__(self, directory):
        def load(path, mode):
            return np.asarray(Image.open(path).convert(mode).resize(SIZE))

        masks = {
            path.with_name(path.name.replace("_mask.png", ".jpg")): path
            for path in sorted(directory.glob("*_mask.png"))
        }
        self.pairs = [(load(image, "RGB"), load(mask, "L")) for image, mask in masks.items() if image.exists()]
        self.background = load(min(directory.glob("background*")), "RGB")

    def get_frame(self, index, subject=None):
        """An image and its mask, drifting and turning a little more with each index."""
        pair = self.pairs[(index if subject is None else subject) % len(self.pairs)]
        motion = cv2.getRotationMatrix2D((SIZE[0] / 2 + index, SIZE[1]), 3 * np.sin(index / 20), 1.05)
        motion[0, 2] += 60 * np.sin(index / 14)
        return tuple(cv2.warpAffine(array, motion, SIZE, borderMode=cv2.BORDER_REFLECT) for array in pair)
