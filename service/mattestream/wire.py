"""The binary messages of `/v1/stream`, shared by the server and the client."""

import struct
from enum import IntEnum
from typing import NamedTuple

HEADER = struct.Struct("<BBHIqII")
KEY_FRAME = 1


class Kind(IntEnum):
    FRAME = 1
    BACKGROUND = 2
    OVERLAY = 3


class Header(NamedTuple):
    kind: int
    flags: int
    reserved: int
    seq: int
    timestamp: int
    data_len: int
    mask_len: int

    @classmethod
    def of(cls, message: bytes) -> "Header":
        return cls(*HEADER.unpack_from(message))


def pack(kind: Kind, seq: int, timestamp: int, data: bytes, mask: bytes = b"", *, is_key: bool = True) -> bytes:
    return b"".join((HEADER.pack(kind, KEY_FRAME * is_key, 0, seq, timestamp, len(data), len(mask)), data, mask))
