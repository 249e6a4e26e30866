"""What the fake runtime knows, and its two ways to reject a call."""

import atexit
import ctypes
import functools
import itertools
import json
import os
import sys
import threading
import traceback
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

settings = SimpleNamespace(**json.loads(os.environ["FAKE_ACL"]))
core = ctypes.CDLL(settings.core_library, ctypes.RTLD_GLOBAL)

initialized = False
reference_count = 0
live = {}  # every context, stream, event, buffer, tensor and executor, by handle
set_devices = Counter()
faulted_chips = set()
counts = Counter()  # uploads, downloads, card_copies, launches, allocations, and so on
misuses = []
misuse_ends_process = True
thread = threading.local()

_INTERNAL_ERROR = 500000
_lock = threading.RLock()
_process = os.getpid()
_handles = itertools.count(1 << 40, 8)  # too large for a C int, so that a missing `argtypes` shows


class Failure(Exception):
    """An error that the real runtime reports too. The caller gets it as a status code."""

    def __init__(self, code, message):
        self.code, self.message = code, message


class Misuse(BaseException):
    """An error that the real runtime may let pass. Catching it does not help: it stays in `misuses`."""


@dataclass(eq=False)
class Context:
    chip: int


def require(condition, message):
    if condition:
        return
    misuses.append(message)
    if misuse_ends_process:
        print(*traceback.format_stack(), f"CANN misuse: {message}", sep="", file=sys.stderr, flush=True)
        os._exit(70)
    raise Misuse(message)


def api(*, gives_value=False, gives_status=True, needs_init=True):
    """Makes a function behave as pyACL's do: arguments by position, and the status last.

    One without a status returns 0 on failure.
    """

    def decorate(function):
        @functools.wraps(function)
        def call(*arguments):
            require(os.getpid() == _process, f"{function.__name__} in a forked process")
            with _lock:
                require(initialized or not needs_init, f"{function.__name__} before init or after finalize")
                try:
                    if is_nth(function.__name__, settings.fail_call.get(function.__name__)):
                        raise Failure(_INTERNAL_ERROR, f"injected: {function.__name__} failed")
                    value, status = function(*arguments), 0
                except Failure as failure:
                    value, status, thread.message = 0, failure.code, failure.message
                except Exception as error:
                    require(False, f"{function.__name__}{arguments} raised {error!r}")
            if not gives_status:
                return value
            return (value, status) if gives_value else status

        return call

    return decorate


def register(resource):
    handle = next(_handles)
    live[handle] = resource
    return handle


def find(kind, handle):
    require(isinstance(live.get(handle), kind), f"{handle!r} is not a live {kind.__name__}")
    return live[handle]


def get_current_context():
    context = getattr(thread, "context", None)
    if context is None or not (context in live.values() or context is get_default_context(context.chip)):
        raise Failure(107002, "this thread has no context")
    return context


@functools.cache
def get_default_context(chip):
    return Context(chip)


def find_in_context(kind, handle):
    context, resource = get_current_context(), find(kind, handle)
    if resource.context is not context:
        raise Failure(107003, f"the {kind.__name__} is not in the current context")
    return resource


def is_nth(counter, nth):
    """Count a call, and say whether it is the one that should fail."""
    counts[counter] += 1
    return counts[counter] == nth


@atexit.register
def retire():
    """The process, or the test, is over."""
    atexit.unregister(retire)
    if initialized and os.getpid() == _process:
        if misuse_ends_process:
            require(False, "never finalized")
        misuses.append("never finalized")
