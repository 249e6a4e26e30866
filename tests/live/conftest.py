import pytest

from tests.engines import open_engine
from tests.live.support import write_indexed_clip


@pytest.fixture(scope="package")
def engine():
    with open_engine("cpu") as opened:
        yield opened


@pytest.fixture(scope="package")
def clip(tmp_path_factory):
    return write_indexed_clip(tmp_path_factory.mktemp("live") / "clip.ts")


@pytest.fixture
def run_live(engine):
    def run(source, destination, **values):
        with engine.open_live(source, destination, **values) as stream:
            assert stream.wait(100)
        return stream.get_stats()

    return run
