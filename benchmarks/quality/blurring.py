"""`blur` at 1080p against a plain Gaussian blur and the same blend."""

import timeit

import cv2
import numpy as np

from mattestream.backends.cpu.blur import blur_background
from mattestream.frame import Frame
from mattestream_kernels import background_replace

from .scenes import BACKGROUNDS, composite_over, load_background, load_dancer_cutouts

SIZE = (1920, 1080)
RADIUS = 25


def apply_plain_blur(rgb, alpha):
    return background_replace(cv2.GaussianBlur(rgb, (0, 0), RADIUS), rgb, alpha)


def apply_masked_blur(rgb, alpha):
    return background_replace(blur_background(Frame((rgb,), alpha=alpha), RADIUS).planes[0], rgb, alpha)


def print_blur_table(split):
    cutout = cv2.resize(load_dancer_cutouts("close-up", np.s_[10:11])[0], SIZE)
    alpha = cutout[..., 3].copy()
    near_subject = (cv2.dilate(alpha, np.ones((2 * RADIUS + 1,) * 2, np.uint8)) > 0) & (alpha == 0)
    backgrounds = [load_background(name, SIZE) for name in BACKGROUNDS[split]]
    images = [composite_over(cutout[..., :3], alpha, background).round().astype(np.uint8) for background in backgrounds]
    references = [cv2.GaussianBlur(background, (0, 0), RADIUS) for background in backgrounds]

    print(f"\n{f'blur, 1080p RGB, radius {RADIUS}':<52}{'halo':>10}{'ms':>10}")
    milliseconds = []
    for name, method in {"cv2.GaussianBlur, then a blend": apply_plain_blur, "mattestream": apply_masked_blur}.items():
        errors = [
            cv2.absdiff(method(image, alpha), reference) for image, reference in zip(images, references, strict=True)
        ]
        milliseconds.append(
            1000 * min(timeit.repeat(lambda method=method: method(images[0], alpha), number=1, repeat=7))
        )
        print(f"  {name:<50}{np.mean([error[near_subject] for error in errors]):>10.3f}{milliseconds[-1]:>10.3f}")
    print("  halo: mean difference, within a radius of the subject, from the blurred empty room, in levels")
