"""The module-level functions. They share one `Engine`, which takes its settings from the environment."""

import os
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Concatenate

from .engine import Engine

_lock = threading.Lock()
_create_engine = cache(Engine)
os.register_at_fork(after_in_child=_create_engine.cache_clear)  # its threads do not exist in a child


def _bind_default_engine[**Parameters, Result](
    method: Callable[Concatenate[Engine, Parameters], Result],
) -> Callable[Parameters, Result]:
    @wraps(method, assigned=("__name__", "__doc__"))
    def call_method(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        with _lock:
            engine = _create_engine()
        return method(engine, *arguments, **keywords)

    return call_method


composite_image = _bind_default_engine(Engine.composite_image)
composite_video = _bind_default_engine(Engine.composite_video)
open_live = _bind_default_engine(Engine.open_live)
open_session = _bind_default_engine(Engine.open_session)
