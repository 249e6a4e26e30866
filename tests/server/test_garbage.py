import asyncio
from types import SimpleNamespace

import pytest

from mattestream.server import garbage


@pytest.mark.parametrize(("pause", "expected_generations"), [(0.001, [2, 2]), (0.1, [2, 1, 1, 2])])
def test_slow_full_collection_is_deferred(monkeypatch, pause, expected_generations):
    generations = []
    clock = SimpleNamespace(monotonic=lambda: 20 * len(generations), thread_time=lambda: pause * len(generations))
    monkeypatch.setattr(garbage, "time", clock)
    monkeypatch.setattr(garbage, "gc", SimpleNamespace(collect=lambda generation=2: generations.append(generation)))
    monkeypatch.setattr(garbage, "GC_DELAY_SECONDS", 0)
    monkeypatch.setattr(garbage, "_INTERVAL_TO_PAUSE_RATIO", 300)

    async def schedule_twice():
        collector = garbage.GarbageCollector()
        for _ in range(2):
            collector.schedule_collection()
            for _ in range(20):
                await asyncio.sleep(0)

    asyncio.run(schedule_twice())
    assert generations == expected_generations
