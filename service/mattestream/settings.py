"""Every setting. Each is a flag of `mattestream serve` and `MATTESTREAM_<NAME>` in the environment."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, ByteSize, DirectoryPath, Field, SecretStr
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, SettingsConfigDict

from .models.registry import OBJECT_MODEL_NAMES

if TYPE_CHECKING:
    _ObjectModelName = str
else:
    _ObjectModelName = Literal[*OBJECT_MODEL_NAMES]

_PREFIX = "MATTESTREAM_"
# Kubernetes injects these for each Service whose name starts with "mattestream", even MATTESTREAM_PORT=tcp://IP:PORT.
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_(HOST=|PORT)|PORT_\d+_(TCP|UDP|SCTP)|PORT=(tcp|udp|sctp)://)")


def _split_list(value: object) -> object:
    items = value.replace(",", " ").split() if isinstance(value, str) else value
    return [str(item).lower().rstrip("/") for item in items] if isinstance(items, list | tuple) else items


def _ignore_service_link(port: object) -> object:
    if _SERVICE_LINK.match(f"{_PREFIX}PORT={port}"):
        raise PydanticUseDefault
    return port


def _get_default_data_directory() -> Path:
    # Unlike Path.home(), this does not raise for a user without a home directory.
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "mattestream")  # noqa: PTH111


def _parse_database_url(url: object) -> object:
    if not isinstance(url, str):
        return url
    scheme, separator, rest = url.strip().partition("://")
    if scheme not in ("postgres", "postgresql") or not separator:
        raise ValueError("write it as postgresql://USER:PASSWORD@HOST/DATABASE, or leave it unset for SQLite")
    return f"postgresql://{rest}"


_LOWERCASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
# Secret files end in a newline.
_STRIP = BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)
_Bytes = Annotated[ByteSize, Field(gt=0)]
_List = Annotated[list[str], BeforeValidator(_split_list)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX,
        env_ignore_empty=True,
        enable_decoding=False,
        frozen=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: Annotated[int, BeforeValidator(_ignore_service_link)] = Field(
        8000, ge=0, le=65535, description="The port to listen on."
    )
    device: Annotated[str, _LOWERCASE] = Field("auto", description="auto, cpu, cuda, cuda:N, ascend or ascend:N.")
    workers: int | None = Field(None, ge=1, description="Frames in flight for each client. Default: the usable cores.")
    processes: int | None = Field(
        None,
        ge=1,
        le=256,
        description="Server processes. Default: 1 with an accelerator, else 1 for each core.",
    )
    api_key: Annotated[SecretStr | None, _STRIP] = Field(
        None, min_length=1, description="If set, /v1/* requires this bearer key."
    )
    allow_anonymous: bool = Field(False, description="Allow listening on a non-loopback address without an API key.")
    allowed_hosts: _List = Field(
        [], description="Host names that a server without an API key accepts, separated by commas. * is a wildcard."
    )
    allowed_origins: _List = Field(
        [], description="Other web origins that may call the server, separated by commas, or *."
    )
    fast_model: str | None = Field(None, description="A registry name, a hub name, a directory or an .onnx file.")
    best_model: str | None = Field(None, description="A registry name, a hub name, a directory or an .onnx file.")
    object_model: Annotated[_ObjectModelName, _LOWERCASE] = Field(
        "isnet", description=f"The model for matte=object: {', '.join(OBJECT_MODEL_NAMES)}."
    )
    model_directory: DirectoryPath | None = Field(None, description="Holds NAME.onnx files, used before any download.")
    enabled_models: _List = Field(
        [], description="Registry names that a client may give as `model`, besides fast and best."
    )
    model_threads: int = Field(1, ge=1, description="Threads for one run of a matting model on the CPU.")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _LOWERCASE] = Field(
        "info", description="debug also logs health checks."
    )

    max_still_bytes: _Bytes = Field(ByteSize(100 << 20), description="The size of one image file.")
    max_still_pixels: int = Field(100_000_000, gt=0, description="The pixel count of one image.")
    max_message_bytes: _Bytes = Field(ByteSize(64 << 20), description="The size of one stream message.")
    max_stream_side: int = Field(4096, gt=0, description="The width and the height of a stream's frames.")
    max_video_bytes: _Bytes = Field(ByteSize(1 << 30), description="The size of one uploaded video.")
    max_video_seconds: float = Field(600, gt=0, description="The duration of an uploaded video.")
    max_video_pixels: int = Field(8192 * 4352, gt=0, description="The pixel count of one video frame.")
    max_requests: int = Field(64, gt=0, description="Concurrent image requests.")
    max_videos: int = Field(8, gt=0, description="Concurrent video requests.")
    max_streams: int = Field(2000, gt=0, description="Started streams, idle ones included.")
    max_memory_bytes: _Bytes = Field(ByteSize(4 << 30), description="The memory reserved by all admitted work.")
    cache_bytes: _Bytes = Field(ByteSize(256 << 20), description="The cache of fitted backgrounds and overlays.")

    data_directory: Path = Field(
        default_factory=_get_default_data_directory, description="Holds jobs. Default: ~/.local/share/mattestream."
    )
    database_url: Annotated[SecretStr | None, BeforeValidator(_parse_database_url)] = Field(
        None, description="A postgresql:// URL, for replicas that share jobs. Default: SQLite in data_directory."
    )
    job_ttl: float = Field(86400, gt=0, description="Seconds that a finished job and its result are kept.")
    job_segment_seconds: float = Field(10, gt=0, description="Seconds of video between a job's checkpoints.")
    max_job_bytes: _Bytes = Field(ByteSize(50 << 30), description="The disk space of all jobs together.")
    max_job_seconds: float = Field(6 * 3600, gt=0, description="The duration of a job's video.")
    max_jobs: int = Field(100, gt=0, description="Jobs that are queued or running.")
    max_running_jobs: int = Field(2, gt=0, description="Jobs that one server runs at once.")

    client_timeout: float = Field(30, gt=0, description="Seconds to wait for a stalled client.")
    idle_timeout: float = Field(300, gt=0, description="Seconds that a started stream may be idle.")
    stall_timeout: float = Field(300, gt=0, description="Seconds without a finished frame before /healthz fails.")
    keep_memory_seconds: float = Field(30, gt=0, description="Idle seconds before freed memory returns to the system.")
    drain_delay: float = Field(2, ge=0, description="Seconds of service after SIGTERM, for load balancers to react.")
    drain_timeout: float = Field(600, ge=0, description="Further seconds for admitted work to finish.")


def find_unknown_variables() -> list[str]:
    """The names of the `MATTESTREAM_*` variables that match no setting."""
    return sorted(
        name
        for name, value in os.environ.items()
        if name.upper().startswith(_PREFIX)
        and name[len(_PREFIX) :].lower() not in Settings.model_fields
        and not _SERVICE_LINK.match(f"{name}={value}")
    )
