"""Makes Numba's disk cache safe for processes that compile at the same time.

Numba numbers a function's files from a shared index, which it writes first. Two processes can take the same number for
different argument types, and then load each other's machine code. Here a file is named by what it holds.
"""

import hashlib
from contextlib import suppress
from typing import Any

import numba


class KeyedCacheFiles:
    def __init__(self, indexed_files: Any) -> None:
        self._files = indexed_files

    def save(self, key: object, data: object) -> None:
        self._files._save_data(self._get_name(key), data)

    def load(self, key: object) -> Any:
        with suppress(OSError):
            return self._files._load_data(self._get_name(key))

    def _get_name(self, key: object) -> Any:
        digest = hashlib.sha256(repr((key, self._files._source_stamp, numba.__version__)).encode()).digest()
        return self._files._data_name(int.from_bytes(digest[:8]))
