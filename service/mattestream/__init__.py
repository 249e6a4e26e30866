"""mattestream: replace the background of images, videos and live streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .adapters.python import Session
    from .default_engine import composite_image, composite_video, open_live, open_session
    from .engine import Engine
    from .errors import Problem
    from .frame import Frame

__version__ = "0.1.0"
__all__ = ["Engine", "Frame", "Problem", "Session", "composite_image", "composite_video", "open_live", "open_session"]

_MODULES = {"Engine": "engine", "Frame": "frame", "Problem": "errors", "Session": "adapters.python"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the client and `--help` do not load the codecs."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES.get(name, 'default_engine')}", __name__), name)
