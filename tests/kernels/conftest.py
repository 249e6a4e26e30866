from contextlib import closing

import pytest

from mattestream_kernels.device import open_devices
from tests import fake_acl
from tests.gpus import provide_gpu

FAKE_ACL_VARIANTS = {
    "fake_acl": {},
    "older-fake_acl": {"all_in_one": True, "missing": ("aclnnBlendImagesCustom",), "workspace_bytes": 1000},
}


@pytest.fixture(params=["cpu", "cuda", *FAKE_ACL_VARIANTS])
def device(request):
    """Each test of the kernels' contract runs on every back end."""
    if request.param == "cpu":
        with closing(*open_devices("cpu")) as cpu:
            yield cpu
    elif request.param == "cuda":
        with provide_gpu():
            yield open_devices("cuda")[0]
    else:
        with fake_acl.installed(**FAKE_ACL_VARIANTS[request.param]), closing(*open_devices("ascend")) as chip:
            yield chip
