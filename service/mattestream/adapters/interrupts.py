"""Recovers a KeyboardInterrupt that was discarded, as in a finalizer or in a C callback such as PyAV's `read`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class _ThreadState(threading.local):
    is_interrupted = False  # set only on the main thread, which receives the signals


_state = _ThreadState()


@contextmanager
def recover_interrupts(*signal_numbers: int) -> Iterator[None]:
    """An interrupt is raised again by `raise_if_interrupted`, or at the end of the block.

    `signal_numbers` also interrupt the block, even if a library catches their KeyboardInterrupt.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_hook = sys.unraisablehook

    def handle_unraisable(error: "sys.UnraisableHookArgs") -> None:
        if error.exc_type is KeyboardInterrupt:
            _state.is_interrupted = True
        else:
            previous_hook(error)

    with ExitStack() as handlers:
        for number in signal_numbers:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                handlers.callback(signal.signal, number, signal.signal(number, _handle_signal))
        sys.unraisablehook = handle_unraisable
        try:
            yield
        finally:
            sys.unraisablehook = previous_hook
            was_interrupted, _state.is_interrupted = _state.is_interrupted, False
            if was_interrupted:  # a failed read may have looked like EOF or corruption
                raise KeyboardInterrupt


def raise_if_interrupted() -> None:
    if _state.is_interrupted:
        raise KeyboardInterrupt


def _handle_signal(*_: object) -> None:
    _state.is_interrupted = True
    raise KeyboardInterrupt
