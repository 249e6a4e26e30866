"""What a matte source provides, and how a session chooses one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..errors import NoSubjectError
from ..frame import Frame, Plane
from ..models.store import ModelStore
from ..options import Options

InputKind = Literal["image", "video", "stream"]
RunInOrder = Callable[[Hashable], AbstractAsyncContextManager[None]]

SUPPLIED_SOURCE_NAMES = ("mask", "alpha")  # their mattes are the caller's own, so they may be empty
_MIN_SUBJECT_LEVEL, _MIN_SUBJECT_SHARE = 127, 1e-4


class Matte(NamedTuple):
    """On the host or on the device."""

    alpha: Plane  # frame-sized; 255 is the subject
    subject: Frame  # the frame, or a copy with the background's color removed from soft edges


@dataclass(frozen=True)
class MatteInput:
    backend: Backend
    frame: Frame  # on the device
    decoded_frame: Frame  # the same, wherever it was decoded
    mask: Plane | None
    # Several frames of a session are in a source at once. `async with run_in_order(stage)` admits them one at a time
    # and in order, and only there may a source use state that carries between frames.
    run_in_order: RunInOrder

    def get_host_frame(self) -> Frame:
        return self.backend.download_frame(self.decoded_frame)


class MatteSource(ABC):
    """Serves one session. Creating one is cheap."""

    option_names: ClassVar[tuple[str, ...]] = ()  # an update to one of these replaces the source, and its state

    def __init__(self, options: Options, models: ModelStore, kind: InputKind) -> None:
        self.options, self.models, self.kind = options, models, kind

    @abstractmethod
    async def compute_matte(self, request: MatteInput) -> Matte: ...


def create_sources(
    options: Options, models: ModelStore, kind: InputKind, previous: Mapping[str, MatteSource]
) -> dict[str, MatteSource]:
    """The sources that `options` can select. Those of `previous` are kept unless their own options have changed."""
    options.check_input_kind(kind)
    models.check_enabled(options.model)
    automatic = ("mask", "chroma") if options.key_color else ("mask", "alpha", "person", "object")
    sources = {}
    for name in automatic if options.matte == "auto" else (options.matte,):
        source = previous.get(name)
        if not source or any(getattr(source.options, each) != getattr(options, each) for each in source.option_names):
            source = _import_source(name)(options, models, kind)
        sources[name] = source
    return sources


def select_source_name(options: Options, has_mask: bool, is_cutout: Callable[[], bool]) -> str:
    if options.matte != "auto":
        return options.matte
    if has_mask:
        return "mask"
    if options.key_color:
        return "chroma"
    return "alpha" if is_cutout() else "object" if options.object_model else "person"


def contains_subject(alpha: Plane) -> bool:
    return bool(np.count_nonzero(alpha > _MIN_SUBJECT_LEVEL) > _MIN_SUBJECT_SHARE * alpha.size)


def create_no_subject_error(source_name: str) -> NoSubjectError:
    remedy = {
        "person": "no person was found. Use matte=object for another kind of subject, or supply a mask.",
        "chroma": "nothing differs from the backdrop. Check key_color and key_tolerance, or supply a mask.",
    }
    return NoSubjectError(f"matte: {remedy.get(source_name, 'no subject was found. Supply a mask.')}")


@cache
def _import_source(name: str) -> type[MatteSource]:
    source: type[MatteSource] = import_module(f".{name}", __package__).Source
    return source
