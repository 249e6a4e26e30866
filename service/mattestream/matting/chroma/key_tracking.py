"""Tracks a session's key color as the light drifts, the backdrop is covered, or the scene changes."""

from ...errors import InvalidInputError
from ..base import InputKind
from .backdrop import Backdrop, BackdropFinder
from .key import Key

_BLANK_AREA = 0.97  # a backdrop that covers this share of the frame has no subject in front of it
_MIN_TRACKED_AREA = 0.1
_MIN_TRACKED_SURROUND = 0.4  # for colors that ordinary rooms contain too
_SEARCH_INTERVAL = 4  # frames between searches while the backdrop is not visible


class KeyTracker:
    """Takes one session's frames in order."""

    def __init__(self, named_key: Key | None, kind: InputKind) -> None:
        self._named_key, self._kind = named_key, kind
        self._key: Key | None = None
        self._max_area = 0.0
        self._frame_count = self._missed_frame_count = 0

    def track_backdrop(self, finder: BackdropFinder) -> Backdrop | None:
        """None if the backdrop is not visible in this frame. Raises if there has never been one."""
        self._frame_count += 1
        backdrop = self._find_known_backdrop(finder, self._key) if self._key else self._find_first_backdrop(finder)
        self._missed_frame_count = 0 if backdrop else self._missed_frame_count + 1
        # A blank frame may be a covered lens or a fade, so its color does not become the key.
        if backdrop and (self._key or backdrop.area < _BLANK_AREA):
            self._key, self._max_area = backdrop.key, max(self._max_area, backdrop.area)
        return backdrop

    def _find_first_backdrop(self, finder: BackdropFinder) -> Backdrop | None:
        backdrop = finder.find_backdrop(self._named_key)
        if not backdrop and self._named_key:
            literal = finder.match_key(self._named_key)
            backdrop = literal if literal.area >= _MIN_TRACKED_AREA else None
        # An error would discard a whole video file for the sake of a few frames of a fade.
        if backdrop or (self._kind == "video" and self._frame_count > 1):
            return backdrop
        cause = "no backdrop has this color" if self._named_key else "no plain backdrop was found around the subject"
        raise InvalidInputError(
            f"key_color: {cause}. Set key_color to the backdrop's color, or use matte=person if there is no backdrop.",
            code="no_backdrop",
        )

    def _find_known_backdrop(self, finder: BackdropFinder, key: Key) -> Backdrop | None:
        backdrop = finder.match_key(key)
        is_distinctive = self._named_key or key.is_green_or_blue
        is_large = backdrop.area >= min(_MIN_TRACKED_AREA, self._max_area / 2)
        if is_large and (is_distinctive or backdrop.surround >= _MIN_TRACKED_SURROUND):
            return backdrop
        other = None if self._missed_frame_count % _SEARCH_INTERVAL else finder.find_backdrop(self._named_key)
        return other if other and self._can_replace_key(key, other) else None

    def _can_replace_key(self, key: Key, other: Backdrop) -> bool:
        """Another screen can, or the same wall at a new exposure. A plain object that covers the lens cannot."""
        is_related = self._named_key or other.key.is_green_or_blue or abs(other.key.tint - key.tint) < 0.1
        return bool(is_related) and min(_MIN_TRACKED_AREA, self._max_area / 2) <= other.area < _BLANK_AREA
