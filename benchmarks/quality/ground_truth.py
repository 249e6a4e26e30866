"""Scores a method's mattes against a ground-truth set."""

import time
from typing import NamedTuple

import cv2
import numpy as np

MIN_FRAME_RECALL, MIN_IMAGE_RECALL = 0.85, 0.9
_THUMBNAIL_SIZE = (400, 280)


class FrameScore(NamedTuple):
    sequence: str
    mad: float  # x1000
    iou: float
    recall: float
    is_blank: bool
    cpu_ms: float
    thumbnail: np.ndarray | None


def score_method(open_method, sequences, with_thumbnails=False):
    with open_method() as predict_matte:  # loads models and compiles loops before the clock starts
        predict_matte(next(iter(sequences[0].read_samples())).rgb)
    scores = []
    for sequence in sequences:
        with open_method() as predict_matte:
            for sample in sequence.read_samples():
                start = time.process_time()
                alpha = predict_matte(sample.rgb)
                cpu_ms = 1000 * (time.process_time() - start)
                thumbnail = _draw_errors(sample, alpha) if with_thumbnails else None
                scores.append(FrameScore(sequence.name, *compare_mattes(alpha, sample), cpu_ms, thumbnail))
    return scores


def compare_mattes(alpha, sample):
    """MAD, IoU, recall, and whether `alpha` is blank."""
    truth = sample.alpha
    if sample.is_labelled is not None:
        alpha, truth = alpha[sample.is_labelled], truth[sample.is_labelled]
    found, expected = alpha > 127, truth > 127
    found_count, expected_count, common_count = map(np.count_nonzero, (found, expected, found & expected))
    mad = cv2.norm(alpha, truth, cv2.NORM_L1) / truth.size / 255 * 1000
    iou = common_count / (found_count + expected_count - common_count)
    return mad, iou, common_count / expected_count, found_count < 0.001 * truth.size


def format_scores(scores, min_recall):
    mad, iou, cpu_ms = np.mean([(score.mad, score.iou, score.cpu_ms) for score in scores], axis=0)
    lost_count, blank_count = (
        sum(score.recall < min_recall for score in scores),
        sum(score.is_blank for score in scores),
    )
    lost = f"{lost_count}/{len(scores)}"
    return f"{mad:8.1f}{iou:8.3f}{lost:>9}{lost_count / len(scores):6.0%}{blank_count:7}{cpu_ms:8.0f}"


def write_worst_results(scores, path):
    """The worst frame of each of the ten worst sequences."""
    worst = {}
    for score in sorted(scores, key=lambda score: score.iou):
        worst.setdefault(score.sequence, score)
    tiles = np.zeros((12, *_THUMBNAIL_SIZE[::-1], 3), np.uint8)
    for tile, score in zip(tiles[:10], worst.values(), strict=False):
        tile[: len(score.thumbnail), : score.thumbnail.shape[1]] = score.thumbnail[..., ::-1]
        cv2.putText(tile, f"{score.sequence} IoU {score.iou:.2f}", (4, 274), 0, 0.5, (0, 255, 255))
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.vstack([np.hstack(row) for row in np.split(tiles, 3)]))


def _draw_errors(sample, alpha):
    """Missing pixels are red, and extra ones blue."""
    scale = min(np.divide(_THUMBNAIL_SIZE, alpha.shape[::-1]))
    truth = sample.alpha if sample.is_labelled is None else np.where(sample.is_labelled, sample.alpha, alpha)
    rgb, alpha, truth = (cv2.resize(each, None, fx=scale, fy=scale) for each in (sample.rgb, alpha, truth))
    error = (alpha.astype(np.float32) - truth)[..., None] / 255 * 0.8
    return (rgb * (1 - abs(error)) + abs(error) * np.where(error < 0, (255, 0, 0), (0, 80, 255))).astype(np.uint8)
