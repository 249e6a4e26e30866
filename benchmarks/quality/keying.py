"""`chroma` against FFmpeg's chromakey and despill, whose settings are searched on each clip with the truth in hand."""

import av
import numpy as np

from mattestream.frame import Frame
from mattestream.imaging.frames import to_rgb_array
from mattestream.matting.base import Matte

from .scenes import SCREENS, create_chroma_clip, to_av_frame
from .scores import compute_composite_error, create_method, print_table, score_clips

# The first step of the search in each setting. u and v are the key; the last four are despill's.
STEPS = {"u": 8, "v": 8, "similarity": 0.04, "blend": 0.04, "mix": 0.25, "expand": 0.25, "green": 0.5, "light": 0.5}
LIMITS = {"similarity": (1e-5, 1), "blend": (0, 1), "mix": (0, 1), "expand": (0, 1), "green": (-2, 0), "light": (-2, 2)}


def create_ffmpeg_method(size, u, v, similarity, blend, mix, expand, green, light):
    def start():
        graph = av.filter.Graph()
        graph.threads = 1
        graph.link_nodes(
            graph.add_buffer(width=size[0], height=size[1], format="yuv420p", time_base="1/30"),
            graph.add("chromakey", f"0x80{round(u):02x}{round(v):02x}:{similarity}:{blend}:yuv=1"),
            # despill takes only RGB.
            graph.add("scale", "flags=bicubic+full_chroma_int+accurate_rnd"),
            graph.add("format", "rgba"),
            graph.add("despill", f"green:mix={mix}:expand={expand}:green={green}:brightness={light}"),
            graph.add("buffersink"),
        ).configure()

        def compute_matte(frame):
            graph.push(to_av_frame(frame))
            rgba = graph.pull().to_ndarray()
            return Matte(rgba[..., 3], Frame((rgba[..., :3],)))

        return compute_matte

    return start


def search_settings(clip):
    """A pattern search, from the best of a coarse grid, for the least error in the composite."""

    def error(settings):
        compute_matte = create_ffmpeg_method(clip.frames[0].size, **settings)()
        mattes = ((compute_matte(clip.frames[index]), clip.colors[index], clip.alphas[index]) for index in (4, -5))
        return sum(
            compute_composite_error(to_rgb_array(matte.subject), matte.alpha, *truth).mean() for matte, *truth in mattes
        )

    u, v = (float(np.median(plane[clip.alphas[0][::2, ::2] == 0])) for plane in clip.frames[0].planes[1:])
    usual = {"u": u, "v": v, "mix": 0.5, "expand": 0, "green": -1, "light": 0}
    grid = [usual | {"similarity": s, "blend": b} for s in np.arange(0.02, 0.16, 0.02) for b in (0.01, 0.04, 0.08)]
    settings = min(grid, key=error)
    least = error(settings)
    for scale in (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16):
        improved = True
        while improved:
            improved = False
            for name, step in ((name, sign * scale * step) for name, step in STEPS.items() for sign in (1, -1)):
                trial = settings | {name: float(np.clip(settings[name] + step, *LIMITS.get(name, (0, 255))))}
                if (trial_error := error(trial)) < least:
                    settings, least, improved = trial, trial_error, True
    return settings


def print_chroma_table(split):
    ratios = []
    for rgb in SCREENS[split]:
        clip = create_chroma_clip(rgb)
        settings = search_settings(clip)
        methods = {
            "FFmpeg chromakey, despill": create_ffmpeg_method(clip.frames[0].size, **settings),
            "mattestream": create_method("chroma"),
            "the true alpha, with H.264's colors": create_ideal_method(clip),
        }
        base, ours, floor = rows = [score_clips(method, [clip]) for method in methods.values()]
        print_table(f"chroma, uneven {rgb}, after H.264", dict(zip(methods, rows, strict=True)))
        print("  FFmpeg's settings:", ", ".join(f"{name}={value:.3g}" for name, value in settings.items()))
        error_ratio = (ours["composite"] - floor["composite"]) / (base["composite"] - floor["composite"])
        ratios.append((ours["MAD"] / base["MAD"], ours["composite"] / base["composite"], error_ratio))
    print(
        "  Ratios to FFmpeg: MAD {:.3f}, composite {:.3f}, composite above the true alpha's {:.3f}".format(
            *np.mean(ratios, 0)
        )
    )


def create_ideal_method(clip):
    """A perfect key, with perfect soft edges. What is left is the damage that H.264 did to the solid subject."""

    def start():
        truths = zip(clip.alphas, clip.colors, strict=True)

        def compute_matte(frame):
            alpha, color = next(truths)
            return Matte(alpha, Frame((np.where(alpha[..., None] >= 250, to_rgb_array(frame), color),)))

        return compute_matte

    return start
