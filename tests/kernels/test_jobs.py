import numpy as np
import pytest

from mattestream_kernels import background_replace, blend_images, matrix_diag, select

IMAGE, MASK = np.zeros((4, 6, 3), np.uint8), np.zeros((4, 6), np.uint8)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: background_replace(IMAGE, IMAGE[:2], MASK), ValueError, r"foreground.*\(2, 6, 3\)"),
        (lambda: background_replace(IMAGE, IMAGE, MASK.T), ValueError, r"mask.*\(6, 4\)"),
        (lambda: background_replace(IMAGE[..., :2], IMAGE[..., :2], MASK), ValueError, r"\(4, 6, 2\)"),
        (lambda: background_replace(IMAGE, IMAGE.astype("f4"), MASK), TypeError, "foreground.*float32"),
        (lambda: background_replace(IMAGE, IMAGE, MASK.astype("i4")), TypeError, "mask.*int32"),
        (lambda: background_replace([1], IMAGE, MASK), TypeError, "background is a list"),
        (lambda: background_replace(IMAGE, IMAGE, MASK, out=MASK), ValueError, r"out.*\(4, 6\)"),
        (lambda: background_replace(MASK, MASK, MASK, out=np.broadcast_to(MASK, (4, 6))), ValueError, "read-only"),
        (lambda: background_replace(IMAGE, IMAGE, MASK, device="gpu"), ValueError, "'gpu'.*cpu"),
        (lambda: blend_images(IMAGE, MASK.astype("f2"), IMAGE), TypeError, "alpha.*float16"),
        (lambda: select(MASK, MASK, MASK), TypeError, "condition.*uint8"),
        (lambda: select(MASK > 0, IMAGE, IMAGE), ValueError, r"\(4, 6\).*\(4, 6, 3\)"),
        (lambda: select(MASK > 0, MASK, MASK.astype("i1")), TypeError, "y.*int8"),
        (lambda: matrix_diag(MASK.astype(object)), TypeError, "object"),
        (lambda: matrix_diag(np.array(1)), ValueError, r"\(\)"),
    ],
)
def test_wrong_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
