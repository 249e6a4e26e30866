import os
import subprocess
import sys
from dataclasses import replace

import numpy as np

from mattestream_kernels.device import shared_device
from mattestream_kernels.jobs import Blend
from tests import fake_acl

_random = np.random.default_rng(0)


def noise(*shape):
    return _random.integers(0, 256, shape, np.uint8)


def blend(*shape):
    """In place, as the service does it."""
    frame = noise(*shape)
    return Blend.plan(noise(*shape), frame, noise(*shape[:2]), out=frame)


def blend_over(background):
    return Blend.plan(background, noise(*background.shape), noise(*background.shape[:2]), constant_background=True)


def run_and_check(chip, jobs):
    twins = [replace(job, out=np.empty_like(job.out)) for job in jobs]
    shared_device("cpu").run(twins)
    chip.run(jobs)
    for job, twin in zip(jobs, twins, strict=True):
        assert np.abs(job.out.astype(np.float32) - twin.out).max() <= isinstance(job, Blend), "wrong result"


def counted(acl, chip, jobs):
    acl.state.counts.clear()
    run_and_check(chip, jobs)
    return acl.state.counts.copy()


def run_python(program, **settings):
    environment = os.environ | fake_acl.create_environment(**settings)
    return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
