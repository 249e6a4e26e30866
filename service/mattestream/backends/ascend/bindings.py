"""The names and sizes that the compiled graphs and their callers share."""

from ...frame import Size
from ...models.registry import ModelSpec

IMAGE_INPUT = "image_uint8"
COEFFICIENT_SIDE = 512  # no side in `RECURRENT_SIZES` may exceed it

# From 16:9 to 9:16, at about the pixel counts that the CPU uses.
RECURRENT_SIZES = ((512, 288), (448, 336), (384, 384), (336, 448), (288, 512))
SINGLE_FRAME_SIZES = ((640, 352), (544, 416), (480, 480), (416, 544), (352, 640), (288, 800))


def list_input_sizes(spec: ModelSpec) -> tuple[Size, ...]:
    if spec.input_size:
        return (spec.input_size,)
    return RECURRENT_SIZES if spec.output == "coefficients" else SINGLE_FRAME_SIZES


def get_state_input(index: int) -> str:
    return f"state_{index}_float16"
