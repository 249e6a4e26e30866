"""Opens a live source: a pipe, a camera, a URL or a file."""

import os
import re
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from ...errors import InvalidOptionError
from ..ffmpeg import pad_pixel_limit
from ..limits import DecodeLimits
from ..video import demux
from .pipes import PipeReader
from .urls import NETWORK_TIMEOUT, get_network_options, get_scheme, redact_url

DEFAULT_CAMERA_MODE = "1280x720@30"

_CAMERA = re.compile(r"camera(?::(?P<index>\d+))?|(?P<path>/dev/(video\d+|v4l/.+))")
_CAMERA_MODE = re.compile(r"(?P<video_size>[1-9]\d*x[1-9]\d*)(@(?P<framerate>[1-9]\d*(\.\d+)?))?")
# By default FFmpeg reads 5 s ahead to measure the frame rate.
_PROBING = {"analyzeduration": "1000000", "fpsprobesize": "0", "max_streams": str(demux.MAX_TRACK_COUNT)}
_NETWORK_OPTIONS = {"rtsp": {"rtsp_flags": "prefer_tcp"}, "udp": {"overrun_nonfatal": "1"}}


class LiveSource:
    def __init__(self, address: str, limits: DecodeLimits, camera_mode: str | None = None) -> None:
        self._address, self.limits, self.name = address, limits, redact_url(address)
        self._scheme = get_scheme("source", address)
        self.is_network = self._scheme is not None
        self._camera = _CAMERA.fullmatch(address)
        if camera_mode and not self._camera:
            raise InvalidOptionError(f"camera_mode: the source {self.name} is not a camera.")
        if not (mode := _CAMERA_MODE.fullmatch(camera_mode or DEFAULT_CAMERA_MODE)):
            raise InvalidOptionError(f"camera_mode: {camera_mode!r} is not WxH or WxH@RATE, such as 1280x720@30.")
        self._camera_options = mode.groupdict("30")
        if address == "-" and os.isatty(0):
            raise InvalidOptionError("source: standard input is a terminal. Pipe a video stream into it.")
        is_local = not (self.is_network or self._camera)
        self._is_file = is_local and stat.S_ISREG((os.fstat(0) if address == "-" else Path(address).stat()).st_mode)

    @contextmanager
    def open_container(self, stop: threading.Event) -> Iterator[InputContainer]:
        with ExitStack() as resources:
            if self._scheme:
                options = get_network_options(self._scheme) | _NETWORK_OPTIONS.get(self._scheme, {})
                container = self._open_address(self._address, None, options)
            elif self._camera:
                container = self._open_camera(self._camera)
            else:
                file: Any
                if self._is_file and self._address != "-":
                    file = demux.CancellableFile(resources.enter_context(Path(self._address).open("rb")))
                else:
                    file = resources.enter_context(closing(PipeReader(self._address, stop)))
                container = demux.open_container(file, None, self.limits, _PROBING)
            yield resources.enter_context(container)

    def is_recording(self, container: InputContainer) -> bool:
        """Whether the source is a complete file, which does not arrive in real time and has an end."""
        return self._is_file or (self.is_network and (container.duration or 0) > 0)

    def _open_camera(self, camera: re.Match[str]) -> InputContainer:
        index = camera["index"] or "0"
        if sys.platform == "darwin":
            return self._open_address(f"{index}:none", "avfoundation", self._camera_options)
        path = camera["path"] or f"/dev/video{index}"
        with suppress(av.FFmpegError):  # USB 2 carries raw 720p at only 10 frames a second
            return self._open_address(path, "v4l2", self._camera_options | {"input_format": "mjpeg"})
        return self._open_address(path, "v4l2", self._camera_options)

    def _open_address(self, address: str, demuxer: str | None, options: dict[str, str]) -> InputContainer:
        decoder_options = {"max_pixels": str(pad_pixel_limit(self.limits.max_pixels))}
        return av.open(address, "r", demuxer, decoder_options, _PROBING | options, timeout=NETWORK_TIMEOUT)
