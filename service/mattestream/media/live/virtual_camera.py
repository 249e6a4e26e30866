"""Sends a live result to the system's virtual camera."""

from typing import Any

import numpy as np

from ...errors import InvalidOptionError, UnavailableError
from ...frame import Frame
from ...imaging.planes import pad_to_even
from ..target import UNTAGGED_RGB
from .buffer import AudioItem
from .reader import SourceInfo


class VirtualCamera:
    """Has the interface of `LiveMuxer`. The address is `virtualcam` or `virtualcam:DEVICE`."""

    target, supports_alpha = UNTAGGED_RGB, False

    def __init__(self, address: str, format_name: str | None) -> None:
        if format_name:
            raise InvalidOptionError("format: virtualcam has no container. Omit format.")
        try:
            import pyvirtualcam
        except ImportError:
            raise InvalidOptionError(
                "destination: virtualcam needs pyvirtualcam. Install mattestream with the `virtualcam` extra."
            ) from None
        self.name, self._device, self._create_camera = address, address.partition(":")[2] or None, pyvirtualcam.Camera
        self._camera: Any = None

    def open_output(self, frame: Frame, source: SourceInfo, quality: int) -> None:
        width, height = (side + side % 2 for side in frame.size)  # the drivers convert to subsampled YUV
        try:
            self._camera = self._create_camera(width, height, float(source.rate), device=self._device)
        except RuntimeError as error:
            raise UnavailableError(
                f"destination: cannot open {self.name}. It needs v4l2loopback on Linux, or OBS on macOS. {error}"
            ) from None

    def write_frame(self, frame: Frame, start: float, duration: float) -> None:
        self._camera.send(np.ascontiguousarray(pad_to_even(frame.planes[0])))

    def write_audio(self, item: AudioItem) -> None:
        """A camera has no audio."""

    def close(self) -> None:
        if self._camera:
            self._camera.close()
