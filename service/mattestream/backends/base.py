"""What a device provides. Matting and compositing are written once, against this interface.

Every operation has a default that runs on the CPU, so a back end overrides only what its device can do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from mattestream_kernels.selftest import Check

from ..batcher import Batcher
from ..frame import GRAY, ColorSpace, Frame, Plane, Size
from ..imaging.frames import create_solid_frame
from ..media.codecs.base import Decoder, DecoderConfig, EncodedFrame, Encoder
from ..metrics import Meter
from ..models.registry import ModelSpec
from ..options import Rgb

Stage = Literal["decode", "matte", "composite", "encode"]
State = Any  # a model's recurrent state, on its device


class Model(Protocol):
    """Holds no session's state, so any thread may call it."""

    spec: ModelSpec

    def predict_mattes(
        self, frames: Sequence[Frame], states: Sequence[State | None]
    ) -> tuple[Sequence[Any], Sequence[State]]:
        """`frames` are RGB, of one size that the model accepts. A state is None for a sequence's first frame.

        A prediction is a matte of that size or, if `spec.output` says so, coefficients for `Backend.upsample_matte`.
        """


class Layer(NamedTuple):
    frame: Frame  # opaque if it has no alpha
    position: tuple[int, int] = (0, 0)  # the frame must lie inside the result
    is_constant: bool = False  # the same planes will be passed again, so the device may keep a copy


class Backend(ABC):
    """Planes that are passed in must be on this device, and results are. No operation modifies its inputs.

    Any thread may call any method. A broken device raises `DeviceFault`, and a full one `MemoryError`.
    """

    name: str  # such as "cpu" or "ascend:0"
    description: str
    concurrency: int  # the batches that it can run at once
    device_stages: frozenset[Stage]  # the others run on the host
    batcher: Batcher
    compiled_model_names: Sequence[str] = ()  # a server loads and checks these before it is ready

    def __init__(self, host: "Backend", meter: Meter) -> None:
        self.host, self.meter = host, meter
        self.get_solid_frame = lru_cache(64)(self._create_solid_frame)

    @property
    def runs_recurrent_model(self) -> bool:
        """Whether RVM runs on the device. It may, while another network has fallen back to the host."""
        return "matte" in self.device_stages

    @abstractmethod
    def run_self_test(self) -> Iterator[Check]:
        """Check that the device computes what the CPU does."""

    @abstractmethod
    def close(self) -> None: ...

    def upload_frame(self, frame: Frame) -> Frame:
        """Planes that are already on the device are not copied."""
        return frame

    def download_frame(self, frame: Frame) -> Frame:
        """Planes that are already on the host are not copied."""
        return frame

    def import_tensor(self, tensor: Any) -> Frame:
        """A copy of a caller's (H,W) or (H,W,C) tensor, as a frame on this device."""
        raise TypeError(f"a tensor needs an engine on a CUDA device, but this is {self.name}; pass a NumPy array")

    def export_tensor(self, frame: Frame, like: Any) -> Any:
        """The inverse of `import_tensor`. The result is where `like` is."""
        raise NotImplementedError

    def create_decoder(self, codec: str, config: DecoderConfig) -> Decoder:
        """`codec` is a stream codec or an image format. Decoded frames may be on the host or on the device."""
        return self.host.create_decoder(codec, config)

    def create_encoder(self, codec: str) -> Encoder:
        return _HostEncoder(self, self.host.create_encoder(codec))

    def load_model(self, spec: ModelSpec, path: Path) -> Model:
        return _HostModel(self, self.host.load_model(spec, path))

    def convert_frame(self, frame: Frame, space: ColorSpace, size: Size | None = None) -> Frame:
        """With `size`, `space` must be RGB: the result is a model's input, with no alpha or profile conversion."""
        if frame.space == space and size is None:
            return frame
        return self.run_on_host(self.host.convert_frame, frame, space, size)

    def resize_frame(self, frame: Frame, size: Size) -> Frame:
        """Antialiased, and weighted by alpha as if it were premultiplied. The result has straight alpha."""
        return frame if size == frame.size else self.run_on_host(self.host.resize_frame, frame, size)

    def blur_frame(self, frame: Frame, radius: float) -> Frame:
        """A Gaussian blur with sigma `radius`, to which a pixel contributes less the higher its alpha is."""
        return self.run_on_host(self.host.blur_frame, frame, radius)

    def upsample_matte(self, frame: Frame, coefficients: Any) -> Frame:
        """The foreground colors and alpha of `frame`, from a guided filter's coefficients at a lower resolution."""
        return self.run_on_host(self.host.upsample_matte, frame, coefficients)

    def refine_matte(self, matte: Frame, refinement: "MatteRefinement") -> Frame:
        """`matte` and the result are gray frames."""
        return self.run_on_host(self.host.refine_matte, matte, refinement)

    def multiply_mattes(self, first: Frame, second: Frame) -> Frame:
        return self.run_on_host(self.host.multiply_mattes, first, second)

    def composite_layers(self, background: Layer | None, layers: Sequence[Layer]) -> Frame:
        """Draw `layers`, which share one color space, over an opaque `background`.

        With None for `background`, the first layer sets the size and the result has alpha. Its fully transparent
        pixels are black, so that a removed background cannot be recovered from the file.
        """
        return self.run_on_host(self.host.composite_layers, background, layers)

    def run_on_host(self, operation: Callable[..., Frame], *arguments: Any) -> Frame:
        """The one path for an operation that the device lacks: download, run on the CPU, upload."""
        self.meter.record_host_fallback(self.name, operation.__name__)
        return self.upload_frame(operation(*map(self._download_argument, arguments)))

    def download_matte(self, matte: Plane) -> Plane:
        return self.download_frame(Frame((matte,), GRAY)).planes[0]

    def _download_argument(self, argument: Any) -> Any:
        if isinstance(argument, Layer):
            return argument._replace(frame=self.download_frame(argument.frame))
        if isinstance(argument, list):
            return list(map(self._download_argument, argument))
        return self.download_frame(argument) if isinstance(argument, Frame) else argument

    def _create_solid_frame(self, color: Rgb, size: Size, space: ColorSpace) -> Frame:
        return self.upload_frame(create_solid_frame(color, size, space))


class MatteRefinement(NamedTuple):
    """Applied in this order, except that `dilate` precedes `feather`."""

    invert: bool = False
    threshold: int | None = None  # levels from here up become 255, and the others 0
    feather: float = 0  # a Gaussian's sigma
    floor: int = 0  # levels up to here become 0
    dilate: int = 0  # the radius of a disc; a negative one erodes


class _HostEncoder(NamedTuple):
    backend: Backend
    encoder: Encoder

    def encode(self, frame: Frame, quality: int, force_key: bool) -> EncodedFrame:
        self.backend.meter.record_host_fallback(self.backend.name, "encode")
        return self.encoder.encode(self.backend.download_frame(frame), quality, force_key)


class _HostModel:
    def __init__(self, backend: Backend, model: Model) -> None:
        self._backend, self._model, self.spec = backend, model, model.spec

    def predict_mattes(
        self, frames: Sequence[Frame], states: Sequence[State | None]
    ) -> tuple[Sequence[Any], Sequence[State]]:
        self._backend.meter.record_host_fallback(self._backend.name, "predict_mattes")
        return self._model.predict_mattes(list(map(self._backend.download_frame, frames)), states)
