"""One `ModelSpec` for each network. The option `model` and the command `models` take these names."""

import math
from dataclasses import dataclass, replace
from typing import Literal

Channels = tuple[float, float, float]

# A frame starts a new scene if its mean change exceeds twice that of the previous frame by this many levels of 255.
SCENE_CUT_LEVELS = 16.0
CUT_STATE_TENSORS = (("previous_thumbnail", "thumbnail"), ("previous_change", "change"))


@dataclass(frozen=True)
class ModelSpec:
    name: str
    source: str  # a URL, or OWNER/NAME@REVISION on the Hugging Face hub
    sha256: str
    file_bytes: int
    licence: str
    subject: Literal["person", "object"]
    # `probability` is a segmentation, `alpha` has true soft edges, and `coefficients` are a guided filter's A and b.
    output: Literal["probability", "alpha", "coefficients"]
    input_name: str
    input_size: tuple[int, int] | None  # None for any multiple of `size_multiple`
    size_multiple: int = 32
    # The input is (pixel / 255 - mean) / std.
    mean: Channels = (0, 0, 0)
    std: Channels = (1, 1, 1)
    activation: Literal["sigmoid"] | None = None
    state_tensors: tuple[tuple[str, str], ...] = ()  # (input, output) names
    channels_last: bool = False

    def get_state_tensors(self) -> tuple[tuple[str, str], ...]:
        """The file's own, and those that `load_graph` adds to detect scene cuts."""
        return self.state_tensors and (*self.state_tensors, *CUT_STATE_TENSORS)

    def get_input_size(self, frame_size: tuple[int, int], pixel_count: float) -> tuple[int, int]:
        """The size that is nearest to `pixel_count` pixels and to the frame's aspect ratio, if the model is dynamic."""
        aspect = min(max(frame_size[0] / frame_size[1], 1 / 4), 4)
        height, step = math.sqrt(pixel_count / aspect), self.size_multiple
        return self.input_size or (max(round(height * aspect / step), 2) * step, max(round(height / step), 2) * step)


_RVM_RELEASE = "https://github.com/PeterL1n/RobustVideoMatting/releases/download/v1.0.0"
_REMBG_RELEASE = "https://github.com/danielgatis/rembg/releases/download/v0.0.0"

_SPECS = [
    ModelSpec(
        "selfie",
        "onnx-community/mediapipe_selfie_segmentation@be49485c8e027524be38591817fc5cd31bd9d00e",
        "3241ac4ad8aa35bdaf33946776db29f7c283a413aa0b0dacb9483594b4531aad",
        462_352,
        "Apache-2.0",
        subject="person",
        output="probability",
        input_name="pixel_values",
        input_size=(256, 256),
    ),
    ModelSpec(
        "modnet",
        "Xenova/modnet@fa2fa546052fba4c08921230a26cc69a333fca12",
        "07c308cf0fc7e6e8b2065a12ed7fc07e1de8febb7dc7839d7b7f15dd66584df9",
        25_888_640,
        "Apache-2.0",
        subject="person",
        output="alpha",
        input_name="input",
        input_size=None,
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
    ),
    _RVM := ModelSpec(
        "rvm",
        f"{_RVM_RELEASE}/rvm_mobilenetv3_fp32.onnx",
        "88d4531297118f595bf2fd60f6f566aec2e559393802d1f436c380f0cbbd2828",
        14_975_696,
        "GPL-3.0",
        subject="person",
        output="coefficients",
        input_name="src",
        input_size=None,
        size_multiple=16,
        state_tensors=tuple((f"r{index}i", f"r{index}o") for index in range(1, 5)),
    ),
    replace(
        _RVM,
        name="rvm-resnet50",
        source=f"{_RVM_RELEASE}/rvm_resnet50_fp32.onnx",
        sha256="25db300fcb6ee27f941a1b52c97856e8d1f13c7f35817f81a612f89af0e8a85c",
        file_bytes=107_479_165,
    ),
    ModelSpec(
        "isnet",
        f"{_REMBG_RELEASE}/isnet-general-use.onnx",
        "60920e99c45464f2ba57bee2ad08c919a52bbf852739e96947fbb4358c0d964a",
        178_648_008,
        "Apache-2.0",
        subject="object",
        output="alpha",
        input_name="input_image",
        input_size=(1024, 1024),
        mean=(0.5, 0.5, 0.5),
    ),
    _U2NET := ModelSpec(
        "u2net",
        f"{_REMBG_RELEASE}/u2net.onnx",
        "8d10d2f3bb75ae3b6d527c77944fc5e7dcd94b29809d47a739a7a728a912b491",
        175_997_641,
        "Apache-2.0",
        subject="object",
        output="alpha",
        input_name="input.1",
        input_size=(320, 320),
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
    ),
    replace(
        _U2NET,
        name="u2netp",
        source=f"{_REMBG_RELEASE}/u2netp.onnx",
        sha256="309c8469258dda742793dce0ebea8e6dd393174f89934733ecc8b14c76f4ddd8",
        file_bytes=4_574_861,
    ),
    replace(
        _U2NET,
        name="birefnet-lite",
        source=f"{_REMBG_RELEASE}/BiRefNet-general-bb_swin_v1_tiny-epoch_232.onnx",
        sha256="5600024376f572a557870a5eb0afb1e5961636bef4e1e22132025467d0f03333",
        file_bytes=224_005_088,
        licence="MIT",
        input_name="input_image",
        input_size=(1024, 1024),
        activation="sigmoid",
    ),
]
REGISTRY = {spec.name: spec for spec in _SPECS}
OBJECT_MODEL_NAMES = tuple(spec.name for spec in _SPECS if spec.subject == "object")
