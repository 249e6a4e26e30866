"""Runs a matte source by itself, so that tests and benchmarks see its alpha and its corrected colors."""

from concurrent.futures import Future
from functools import cache, partial

from mattestream import Engine
from mattestream.matting.base import MatteInput, create_sources
from mattestream.options import Options
from mattestream.sequencer import Position, Sequencer
from tests.needs import MODELS


@cache
def get_engine(**settings):
    settings.setdefault("object_model", "u2netp")
    return Engine(device="cpu", workers=4, model_directory=MODELS if MODELS.is_dir() else None, **settings)


class SourceRunner:
    def __init__(self, name, engine=None, kind="stream", **options):
        self.engine, self._sequencer = engine or get_engine(), Sequencer()
        self._source = create_sources(Options(matte=name, **options), self.engine.models, kind, {})[name]

    def submit_frame(self, frame):
        future, position = Future(), Position()

        def finish(outcome):
            self._sequencer.remove_position(position)
            (future.set_exception if isinstance(outcome, Exception) else future.set_result)(outcome)

        self._sequencer.append_position(position)
        request = MatteInput(self.engine.cpu, frame, frame, None, partial(self._sequencer.run_in_order, position))
        self.engine.scheduler.start_coroutine(self._source.compute_matte(request), finish)
        return future

    def compute_matte(self, frame):
        return self.submit_frame(frame).result()
