"""A job's frame loop waits for streams."""

import threading
import time

from mattestream import Engine
from mattestream.server import priority


def test_job_waits_only_while_a_stream_is_open_and_workers_are_busy(monkeypatch):
    monkeypatch.setattr(priority, "MAX_YIELD_SECONDS", 600)
    with Engine(device="cpu", workers=2) as engine:
        engine.devices.add_frames(engine.cpu, 1)
        priority.yield_to_streams(engine)
        with engine.admission.admit("streams"):
            (job := threading.Thread(target=priority.yield_to_streams, args=[engine], daemon=True)).start()
            time.sleep(0.1)
            assert job.is_alive()

            monkeypatch.setattr(priority, "MAX_YIELD_SECONDS", 0.01)
            priority.yield_to_streams(engine)

            engine.devices.add_frames(engine.cpu, -1)
            job.join(30)
            assert not job.is_alive()
