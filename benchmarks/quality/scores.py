"""Runs a matting method on composited clips, and scores it against their ground truth."""

import time

import cv2
import numpy as np

from mattestream.imaging.frames import to_rgb_array
from tests.matting.sources import SourceRunner

from .scenes import composite_over, load_background

COLUMNS = ("MAD", "MSE", "dtSSD", "IoU", "flicker", "fringe", "composite", "ms")
LEGEND = """MAD, MSE: mean absolute and squared alpha error, x1000.  dtSSD: RMS error in alpha's change per frame, x100.
flicker: mean absolute error in that change, x1000.  composite: mean error over a new background, in levels of 255.
fringe: the same within 2 pixels of the true edge.  ms: mean CPU time per frame."""


def create_method(name, engine=None, model="fast", is_image=False):
    """A method is a function that starts a stream, and returns a function from its next frame to a matte."""

    return lambda: SourceRunner(name, engine, "image" if is_image else "stream", model=model).compute_matte


def score_clips(method, clips):
    method()(clips[0].frames[0])  # loads models and compiles loops before the clock starts
    results = [_score_clip(method(), clip) for clip in clips]
    return {column: np.mean([result[column] for result in results]) for column in COLUMNS}


def _score_clip(compute_matte, clip):
    rows, last_error = [], None
    for frame, truth, color in zip(*clip, strict=True):
        started = time.process_time()
        alpha, subject = compute_matte(frame)
        row = {"ms": 1000 * (time.process_time() - started)}

        error = (alpha.astype(np.float32) - truth) / 255
        row |= {
            "MAD": 1000 * np.abs(error).mean(),
            "MSE": 1000 * np.square(error).mean(),
            "IoU": compute_iou(alpha, truth),
        }
        if last_error is not None:
            change = error - last_error
            row |= {"dtSSD": 100 * np.sqrt(np.square(change).mean()), "flicker": 1000 * np.abs(change).mean()}
        last_error = error

        wrong = compute_composite_error(to_rgb_array(subject), alpha, color, truth)
        edge = cv2.dilate(cv2.inRange(np.ascontiguousarray(truth), 8, 247), np.ones((5, 5), np.uint8)) > 0
        rows.append(row | {"composite": wrong.mean(), "fringe": wrong[edge].mean()})
    return {column: np.mean([row[column] for row in rows if column in row] or np.nan) for column in COLUMNS}


def compute_composite_error(color, alpha, true_color, true_alpha):
    background_image = _get_new_background(alpha.shape[::-1])
    return np.abs(
        composite_over(color, alpha, background_image) - composite_over(true_color, true_alpha, background_image)
    )


def _get_new_background(size):
    """Flipped, so that it matches no background that a subject was filmed over."""
    return load_background("park", size)[::-1, ::-1]


def compute_iou(alpha, truth):
    found, true = alpha > 127, truth > 127
    return (found & true).sum() / (found | true).sum()


def print_table(title, rows):
    print(f"\n{title:<52}" + "".join(f"{column:>10}" for column in COLUMNS))
    for name, scores in rows.items():
        print(
            f"  {name:<50}" + "".join(f"{scores[column]:>10.3f}".replace("nan", "  -") for column in COLUMNS),
            flush=True,
        )
