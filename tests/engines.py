"""Engines on each back end, without the hardware where there is none."""

import os
from contextlib import ExitStack, contextmanager

from mattestream import Engine
from tests import fake_acl, needs
from tests.fake_acl.models import compile_models
from tests.gpus import provide_gpu

BACKEND_NAMES = ["cpu", "ascend", "cuda"]
CARD_VARIABLE = "TEST_ON_ASCEND_CARD"  # if set, the installed CANN and its compiled models replace the fake


@contextmanager
def open_engine(device, **settings):
    settings.setdefault("object_model", "u2netp")
    with ExitStack() as stack:
        if device == "ascend" and not os.environ.get(CARD_VARIABLE):
            cache_directory = compile_models(rvm=(256, 144), modnet=(512, 288)) if needs.MODELS.is_dir() else None
            stack.enter_context(fake_acl.installed(cache_directory=cache_directory))
        if device == "cuda":
            stack.enter_context(provide_gpu())
        yield stack.enter_context(
            Engine(device=device, model_directory=needs.MODELS if needs.MODELS.is_dir() else None, **settings)
        )
