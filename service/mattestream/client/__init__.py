"""A typed client for images, videos and streams, from paths, bytes or NumPy arrays."""

from .asynchronous import AsyncClient
from .blocking import Client
from .blocking_stream import Stream
from .responses import Answer, Dropped, Failed, Job, KeyFrameWanted, Picture, ServerError, StreamFrame
from .stream import AsyncStream

__all__ = [
    "Answer",
    "AsyncClient",
    "AsyncStream",
    "Client",
    "Dropped",
    "Failed",
    "Job",
    "KeyFrameWanted",
    "Picture",
    "ServerError",
    "Stream",
    "StreamFrame",
]
