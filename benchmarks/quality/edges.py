"""Soft edges, fringes and flicker, on the one person whose alpha and edge colors are known."""

import numpy as np

from mattestream.imaging.frames import to_rgb_array
from mattestream.matting.base import Matte

from .plain_networks import open_modnet, open_rvm, open_selfie
from .scenes import BACKGROUNDS, composite_clip, load_dancer_cutouts
from .scores import create_method, print_table, score_clips

_SENSOR_NOISE = 4  # the standard deviation, in levels


def print_edge_tables(split):
    def compare_methods(title, methods, clips, noise=0):
        labelled_clips = [composite_clip(cutouts, name, noise) for cutouts in clips for name in BACKGROUNDS[split]]
        print_table(title, {name: score_clips(method, labelled_clips) for name, method in methods.items()})

    methods = {"plain modnet": _wrap_network(open_modnet), "best": create_method("person", model="best", is_image=True)}
    for framing in ("close-up", "full-length"):
        compare_methods(f"{framing} images", methods, [[pose] for pose in load_dancer_cutouts(framing, np.s_[5::30])])
    methods = {
        "plain rvm": _wrap_network(open_rvm),
        "best": create_method("person", model="best"),
        "plain selfie": _wrap_network(open_selfie),
        "fast": create_method("person"),
    }
    compare_methods("moving close-up", methods, [load_dancer_cutouts("close-up", np.s_[15:35])], _SENSOR_NOISE)
    compare_methods("static close-up", methods, [load_dancer_cutouts("close-up", np.s_[10:11]) * 20], _SENSOR_NOISE)


def _wrap_network(open_network):
    def start_stream():
        with open_network() as predict_matte:  # a plain network holds nothing that must be closed
            return lambda frame: Matte(predict_matte(to_rgb_array(frame)), frame)

    return start_stream
