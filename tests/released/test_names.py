"""Every option, setting, command and client name that release 0.1.0 documents still exists."""

import inspect

import mattestream.client
import mattestream.errors
import mattestream_kernels
from mattestream.cli import app
from mattestream.options import Options
from mattestream.settings import Settings

OPTIONS = [
    "matte",
    "model",
    "color",
    "blur",
    "fit",
    "invert",
    "threshold",
    "feather",
    "roi",
    "key_color",
    "overlay_at",
    "result",
    "format",
    "quality",
]
SETTINGS = [
    "host",
    "port",
    "device",
    "workers",
    "api_key",
    "allowed_origins",
    "fast_model",
    "best_model",
    "log_level",
    "max_still_bytes",
    "max_still_pixels",
    "max_message_bytes",
    "max_stream_side",
    "max_video_bytes",
    "max_video_seconds",
    "max_video_pixels",
    "max_requests",
    "max_videos",
    "max_streams",
    "max_memory_bytes",
    "cache_bytes",
    "client_timeout",
    "idle_timeout",
    "keep_memory_seconds",
    "drain_delay",
    "drain_timeout",
]
CLIENT_NAMES = [
    "Answer",
    "AsyncClient",
    "AsyncStream",
    "Client",
    "Dropped",
    "Failed",
    "KeyFrameWanted",
    "Picture",
    "ServerError",
    "Stream",
    "StreamFrame",
]
STREAM_METHODS = ["send", "update", "set_background", "set_overlay", "request_key_frame", "end", "receive", "map"]
METRICS = [
    "requests_total",
    "frames_total",
    "dropped_frames_total",
    "admitted",
    "reserved_bytes",
    "queue_depth",
    "batch_size",
    "stage_seconds",
    "device_up",
]


def get_flag_names(command):
    return {parameter.name for parameter in app.commands[command].params}


def test_options_and_settings():
    assert set(OPTIONS) <= Options.model_fields.keys() & get_flag_names("run")
    assert set(SETTINGS) <= Settings.model_fields.keys() & get_flag_names("serve")


def test_commands():
    assert {"run", "serve", "selftest", "models"} <= app.commands.keys()
    assert {"output", "mask", "background", "overlay", "server"} <= get_flag_names("run")


def test_client_names():
    assert set(CLIENT_NAMES) <= set(mattestream.client.__all__)
    assert issubclass(mattestream.client.ServerError, mattestream.errors.Problem)
    for client in (mattestream.client.Client, mattestream.client.AsyncClient):
        assert {"url", "api_key", "patience"} <= inspect.signature(client).parameters.keys()
    for stream in (mattestream.client.Stream, mattestream.client.AsyncStream):
        assert set(STREAM_METHODS) <= set(dir(stream))


def test_kernel_names():
    for name in ("background_replace", "blend_images", "select", "matrix_diag"):
        assert {"out", "device"} <= inspect.signature(getattr(mattestream_kernels, name)).parameters.keys()


def test_metric_names(server):
    report = server.http.get("/metrics").text
    assert [name for name in METRICS if f"# TYPE mattestream_{name} " not in report] == []
