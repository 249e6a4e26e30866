"""pyACL, with exceptions in place of status codes."""

from enum import IntEnum
from operator import attrgetter
from typing import Any

# The addresses of tensors and of asynchronous copies must be multiples of this.
ALIGNMENT = 64

_DESCRIPTIONS = {
    107001: "no such chip",
    207001: "out of memory",
    207004: "no device",
    207008: "no streams left",
    507010: "heartbeat lost",
    507014: "AI core timeout",
    507015: "AI core exception",
    507046: "timed out",
    507899: "driver error",
    161002: "the operator rejects this type or shape",
    561003: "kernel not found; install CANN's 310P operator package",
    561107: "ASCEND_OPP_PATH is unset; source CANN's set_env.sh",
    561112: "no operator binaries; install CANN's 310P operator package",
}


class Copy(IntEnum):
    UPLOAD = 1
    DOWNLOAD = 2
    ON_CARD = 3


class AclError(RuntimeError):
    """A call into CANN returned a failure."""


class Runtime:
    def __init__(self, acl: Any) -> None:
        self.acl = acl

    def get_function(self, name: str) -> Any:
        """`name` is relative to `acl`, such as "rt.malloc"."""
        return attrgetter(name)(self.acl)

    def call(self, name: str, *arguments: int | str) -> int:
        """Returns the handle, address or count that precedes the status, if any."""
        result = self.get_function(name)(*arguments)
        value, status = result if isinstance(result, tuple) else (0, result)
        self.check_status(f"acl.{name}", status)
        return int(value)

    def check_status(self, name: str, status: int) -> None:
        """Call this at once on the thread that received `status`: CANN's error message is thread-local."""
        if status:
            details = filter(None, (_DESCRIPTIONS.get(status), self._read_error_message().strip()))
            raise AclError(": ".join((f"{name} returned {status}", *details)))

    def _read_error_message(self) -> str:
        try:
            return self.acl.get_recent_err_msg() or ""
        except UnicodeDecodeError as error:  # pyACL decodes strictly
            return error.object.decode(errors="replace")


def get_tensor_stride(size: int) -> int:
    """The offset from a tensor of `size` bytes to the next in one allocation. The 310P needs 32 spare bytes."""
    return round_up(round_up(size, 32) + 32, ALIGNMENT)


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
