"""Queues that run nothing until a synchronize forces them to, and that notice races between them."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from . import state
from .state import Context, Failure, require

_TIMED_OUT = 507046


@dataclass(eq=False)
class Task:
    number: int  # in its stream, from 1
    run: Callable[[], object]
    reads: tuple
    writes: tuple
    resources: tuple  # handles that must not change until it has run


@dataclass(eq=False)
class Event:
    context: Context
    follows: Counter | None = None  # as in a Stream, at the last record


@dataclass(eq=False)
class Stream:
    context: Context
    queued: deque = field(default_factory=deque)
    # For each stream, this one included: how many of its tasks are sure to be done before the next one here.
    follows: Counter = field(default_factory=Counter)

    def enqueue(self, run, reads=(), writes=(), resources=()):
        self._raise_if_faulted()
        for other in list_streams():
            for task in other.queued:
                if task.number > self.follows[other]:
                    race = _overlap(writes, task.reads + task.writes) or _overlap(reads, task.writes)
                    require(not race, "two streams touch one buffer, one of them writing, with no event between")
        self.follows[self] += 1
        self.queued.append(Task(self.follows[self], run, tuple(reads), tuple(writes), resources))

    def record(self, event):
        self._raise_if_faulted()
        event.follows = self.follows.copy()

    def wait_for(self, event):
        require(event.follows is not None, "waits for an event that was never recorded")
        earlier = event.follows
        self.enqueue(lambda: [stream.run_until(number) for stream, number in earlier.items()])
        self.follows |= earlier

    def synchronize(self):
        chip = self.context.chip
        if state.is_nth(f"synchronizes of chip {chip}", state.settings.fault_at_synchronize.get(str(chip))):
            state.faulted_chips.add(chip)
        if chip in state.faulted_chips and state.settings.fault_code != _TIMED_OUT:
            self.queued.clear()
        self._raise_if_faulted()
        self.run_until(self.follows[self])

    def run_until(self, number):
        while self.queued and self.queued[0].number <= number:
            self.queued.popleft().run()

    def _raise_if_faulted(self):
        if self.context.chip in state.faulted_chips:
            raise Failure(state.settings.fault_code, f"injected: chip {self.context.chip} has faulted")


def list_streams():
    return [resource for resource in state.live.values() if isinstance(resource, Stream)]


def list_queued_tasks():
    return [task for stream in list_streams() for task in stream.queued]


def list_queued_spans():
    return [span for task in list_queued_tasks() for span in task.reads + task.writes]


def _overlap(spans, others):
    return any(span.overlaps(other) for span in spans for other in others)
