"""The parts of a multi-process server that need no server."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from mattestream import Engine
from mattestream.server import process_count, supervisor
from mattestream.server.cluster import Cluster, create_memberships
from mattestream.server.core_sharing import compute_share
from mattestream.settings import Settings
from mattestream_kernels.cpu import cores
from tests.images import create_noise
from tests.needs import MODELS, require_model


@pytest.mark.parametrize(
    ("settings", "core_count", "memory_gib", "expected"),
    [
        ({}, 1, 128, 1),
        ({}, 4, 128, 4),
        ({}, 16, 128, 16),
        ({}, 192, 1024, 64),
        ({}, 16, 6, 1),
        ({}, 16, 10, 4),
        ({"max_memory_bytes": "2GiB"}, 16, 10, 6),
        ({"workers": 4}, 16, 128, 4),
        ({"workers": 32}, 8, 128, 8),
    ],
)
def test_default_process_count(settings, core_count, memory_gib, expected):
    assert process_count.choose_process_count(Settings(**settings), core_count, memory_gib << 30) == expected


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": "1000"}),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "1000"}),
        (
            "4:memory:/a\n1:cpu,cpuacct:/absent",
            {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100", "memory/a/memory.limit_in_bytes": "1000"},
        ),
    ],
)
def test_cgroup_limits_are_found(monkeypatch, tmp_path, membership, files):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64))
    assert (cores.count_usable_cores(), process_count.get_memory_limit()) == (3, 1000)


@pytest.mark.parametrize(
    ("other_cpu_percents", "expected"), [([0] * 15, 16), ([100] * 15, 1), ([1500, 0], 8), ([30] * 10, 13)]
)
def test_core_share(other_cpu_percents, expected):
    assert compute_share(16, other_cpu_percents) == expected


def test_network_with_a_share_of_one_core_gives_the_same_matte():
    require_model("rvm")
    mattes = []
    with Engine(device="cpu", workers=4, model_directory=MODELS) as engine:
        for core_count in (4, 1):
            engine.set_core_share(core_count)
            with engine.open_session(model="rvm", result="matte") as session:
                mattes.append(session.process_frame(create_noise((64, 48))))
            model = engine.models.get_entry("rvm").get_model(engine.cpu)
            assert (model._serial_session is not None) == (core_count == 1)
    np.testing.assert_allclose(*mattes, atol=1)


def claim_repeatedly(membership):
    """The number of claims that another process held at the same time."""
    counters, claim_count, overlap_count = Cluster(membership).counters, 0, 0
    while claim_count < 100_000:
        if counters.try_add("streams", 1, 1):
            counters.add("stills", 1)
            claim_count, overlap_count = claim_count + 1, overlap_count + (counters.get_total("stills") > 1)
            counters.add("stills", -1)
            counters.add("streams", -1)
    return overlap_count


def test_racing_processes_never_exceed_a_limit(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(claim_repeatedly, create_memberships(tmp_path, 2))) == [0, 0]


def test_only_the_directory_of_a_killed_server_is_removed(monkeypatch, tmp_path):
    monkeypatch.setattr(supervisor.tempfile, "tempdir", str(tmp_path))
    (stale := tmp_path / "mattestream-server-killed").mkdir()
    create_memberships(stale, 2)
    with supervisor._create_shared_directory() as first:
        create_memberships(first, 2)
        with supervisor._create_shared_directory() as second:
            assert set(tmp_path.iterdir()) == {first, second}
