"""Each operator checks its arrays, and returns the computation for the stream to run later."""

import ctypes

import numpy as np

from . import state
from .state import Failure, core, require


def background_replace(bkg, src, mask, out):
    _accept(bkg.dtype == src.dtype == out.dtype and out.dtype in (np.uint8, np.float16), "the images' types")
    _accept(mask.dtype == np.float16, "the mask's type")
    return _blend(bkg, src, mask, out, allowed_channels=[(1, 1), (3, 1), (3, 3)])


def blend_images(rgb, alpha, frame, out):
    _accept(all(array.dtype == np.uint8 for array in (rgb, alpha, frame, out)), "a type other than uint8")
    return _blend(frame, rgb, alpha, out, allowed_channels=[(3, 1)])


def where(condition, self, other, out):
    _accept(condition.dtype in (np.bool_, np.uint8), "the condition's type")
    _accept(max(array.ndim for array in (condition, self, other, out)) <= 8, "more than 8 dimensions")
    try:
        shape = np.broadcast_shapes(condition.shape, self.shape, other.shape)
    except ValueError:
        shape = None
    _accept(shape == out.shape, "shapes that do not broadcast to out")
    return lambda: np.copyto(out, np.where(condition.view(np.uint8), self, other), casting="unsafe")


def _accept(condition, what):
    if not condition:
        raise Failure(161002, f"rejected: {what}")


def _blend(back, front, mask, out, allowed_channels):
    arrays = (back, front, mask, out)
    require(all(array.ndim == 3 for array in arrays), "a blend of tensors that are not HWC")
    require(back.shape == front.shape == out.shape and mask.shape[:2] == out.shape[:2], "a blend of mismatched sizes")
    height, width, channels = out.shape
    require((channels, mask.shape[2]) in allowed_channels, f"a blend of {channels} channels by {mask.shape[2]}")
    require(all(array.flags.c_contiguous for array in arrays), "a blend of strided tensors")
    require(height * width >= 32, "a blend of under 32 pixels")
    require(max(height, width) <= 4096, "a blend with a side over 4096")
    require(not any(np.may_share_memory(out, array) for array in arrays[:3]), "a blend whose out overlaps an input")
    if state.get_current_context().chip in state.settings.wrong_arithmetic:
        arrays = (front, back, mask, out)
    loop = core[f"blend_{out.dtype}_by_{mask.dtype}"]
    loop.argtypes, loop.restype = [ctypes.c_void_p] * 4 + [ctypes.c_size_t] * 2, None
    return lambda: loop(*(array.ctypes.data for array in arrays), mask.size, out.size // mask.size)


OPERATORS = {"aclnnBackgroundReplace": background_replace, "aclnnBlendImagesCustom": blend_images, "aclnnSWhere": where}
