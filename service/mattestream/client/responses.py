"""The results and errors that a server returns."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import InvalidOptionError, Problem
from ..media.sniff import FORMATS_BY_SUFFIX
from ..temporary_files import open_output

_IMAGE_FORMATS = ("jpeg", "png", "webp")


class ServerError(Problem):
    """A rejection, with the server's `code` and `detail`. `status` is the HTTP status, the close code or 0."""

    def __init__(self, detail: str, code: str, status: int = 0) -> None:
        super().__init__(detail, code=code)
        self.status = status


@dataclass(frozen=True)
class Job:
    """A job's state when it was fetched."""

    id: str
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    eta_seconds: float | None
    error: ServerError | None
    format: str | None

    def check_succeeded(self) -> bool:
        """False while the job is unfinished. Raises if it has failed or was cancelled."""
        if self.status in ("failed", "cancelled"):
            raise self.error or ServerError("The job was cancelled.", "job_cancelled")
        return self.status == "succeeded"


@dataclass(frozen=True, repr=False)
class Picture:
    data: bytes
    format: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write atomically, converting to the format that the extension names."""
        suffix = Path(path).suffix.lower()
        name = FORMATS_BY_SUFFIX.get(suffix) or (suffix and Image.registered_extensions().get(suffix, "").lower())
        # Raw frames and video packets have no standard extension.
        is_unchanged = name == self.format or not suffix or (not name and self.format not in _IMAGE_FORMATS)
        data = self.data if is_unchanged else self._convert(name.upper(), suffix)
        with open_output(Path(path)) as file:
            file.write(data)

    def _convert(self, name: str, suffix: str) -> bytes:
        Image.init()
        if name not in Image.SAVE or self.format not in (*_IMAGE_FORMATS, "rgb24"):
            raise InvalidOptionError(f"path: cannot save {self.format} data as {suffix}.")
        image = Image.fromarray(self.array()) if self.format == "rgb24" else Image.open(io.BytesIO(self.data))
        if image.has_transparency_data and name not in ("PNG", "WEBP", "TIFF", "AVIF"):
            raise InvalidOptionError(f"path: {suffix} cannot store transparency. Use .png, or set a background.")
        options = {key: image.info[key] for key in ("icc_profile", "dpi") if key in image.info}
        image.save(file := io.BytesIO(), name, **options, **({} if name == "TIFF" else {"quality": 90}))
        return file.getvalue()

    def array(self) -> NDArray[np.uint8]:
        """RGB, RGBA or gray pixels."""
        return np.asarray(Image.open(io.BytesIO(self.data)))


@dataclass(frozen=True, repr=False)
class StreamFrame(Picture):
    seq: int
    timestamp: int
    is_key: bool
    size: tuple[int, int] | None  # as given when the stream was opened

    def array(self) -> NDArray[np.uint8]:
        """Pixels of a `jpeg`, `png`, `webp` or `rgb24` frame."""
        if self.format in _IMAGE_FORMATS:
            return super().array()
        if self.format != "rgb24" or not self.size:
            raise ValueError(f"{self.format} frames have no array here; use rgb24 with width and height, or `data`")
        return np.frombuffer(self.data, np.uint8).reshape(*self.size[::-1], 3)


@dataclass(frozen=True)
class Dropped:
    seq: int
    reason: str


@dataclass(frozen=True)
class Failed:
    """A frame, background or overlay was rejected. The stream continues."""

    seq: int
    about: str
    code: str
    detail: str


class KeyFrameWanted:
    """The server cannot decode until you send a key frame."""


Answer = StreamFrame | Dropped | Failed | KeyFrameWanted
