"""The defaults beside the plain networks, on the ground-truth sets."""

from contextlib import contextmanager
from functools import partial

import numpy as np

from mattestream import Engine
from mattestream.adapters.python import Session
from mattestream.errors import NoSubjectError

from .datasets import list_clips, list_images
from .ground_truth import MIN_FRAME_RECALL, MIN_IMAGE_RECALL, format_scores, score_method, write_worst_results
from .plain_networks import MODEL_DIRECTORY, open_modnet, open_object_model, open_rvm, open_selfie
from .synthetic_clips import list_synthetic_clips

# The kind of input, the set, and the plain network. `objects-only` sets matte=object; the others set no option.
ROWS = {
    "video": ("video", "synthetic", "rvm"),
    "video-real": ("video", "clips", "rvm"),
    "stream": ("stream", "synthetic", "selfie"),
    "stream-real": ("stream", "clips", "selfie"),
    "portraits": ("image", "portraits", "modnet"),
    "people": ("image", "people", "rvm"),
    "objects": ("image", "objects", None),
    "objects-only": ("image", "objects", None),
}
_PLAIN_NETWORKS = {"rvm": open_rvm, "selfie": open_selfie, "modnet": open_modnet}
_HEADER = f"{'':30}{'MAD':>8}{'IoU':>8}{'lost':>15}{'blank':>7}{'CPU ms':>8}"


def print_rows(row_names, arguments):
    print(_HEADER)
    with Engine(
        device="cpu", workers=1, model_directory=MODEL_DIRECTORY, object_model=arguments.object_model
    ) as engine:
        for row_name in row_names:
            kind, set_name, plain_name = ROWS[row_name]
            sequences = _list_sequences(arguments.datasets, set_name, arguments.split)
            min_recall = MIN_IMAGE_RECALL if kind == "image" else MIN_FRAME_RECALL
            options = {"matte": "object"} if row_name == "objects-only" else {}
            if not (arguments.skip_plain or options):
                open_plain = _PLAIN_NETWORKS.get(plain_name, partial(open_object_model, arguments.object_model))
                scores = format_scores(score_method(open_plain, sequences), min_recall)
                print(f"{row_name:13}{'plain ' + (plain_name or arguments.object_model):17}{scores}", flush=True)
            scores = score_method(partial(open_default, engine, kind, **options), sequences, bool(arguments.worst))
            print(f"{row_name:13}{'mattestream':17}{format_scores(scores, min_recall)}", flush=True)
            if arguments.worst:
                write_worst_results(scores, arguments.worst / f"{row_name}.png")


@contextmanager
def open_default(engine, kind, **options):
    def predict_matte(rgb):
        try:
            return session.process_frame(rgb)
        except NoSubjectError:
            return np.zeros(rgb.shape[:2], np.uint8)

    with Session(engine, kind, None, None, {"result": "matte", **options}) as session:
        yield predict_matte


def _list_sequences(root, set_name, split):
    if set_name == "synthetic":
        return list_synthetic_clips(root, split, repeat_count=2)
    return (list_clips if set_name == "clips" else list_images)(root / set_name / split)
