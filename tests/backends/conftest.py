"""Every test here runs on each back end."""

import pytest

from tests.engines import BACKEND_NAMES, open_engine


@pytest.fixture(scope="module", params=BACKEND_NAMES)
def engine(request):
    with open_engine(request.param) as opened:
        yield opened


@pytest.fixture(scope="module")
def backend(engine):
    return engine.devices.backends[0]
