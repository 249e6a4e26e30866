import tracemalloc

import numpy as np
import pytest

from benchmarks import ascend_counts
from mattestream_kernels.ascend import limits
from mattestream_kernels.jobs import Blend, Diagonal, Select
from tests.kernels.ascend.support import blend, blend_over, counted, noise, run_and_check


def calls(counts):
    return [counts[name] for name in ("uploads", "card_copies", "launches", "downloads", "allocations")]


@pytest.mark.parametrize(("frame", "constant"), [("RGB", True), ("RGB", False), ("YUV 4:2:0", False)])
def test_eight_1080p_frames_take_two_copies_one_launch_and_no_allocation(frame, constant):
    counts = ascend_counts.warm_batch_counts(ascend_counts.FRAMES[frame], 8, constant_background=constant)
    assert calls(counts) == [1, 0, 1, 1, 0]


def test_the_benchmark_prints_counts_for_each_frame(monkeypatch, capsys):
    monkeypatch.setattr(ascend_counts, "FRAMES", {"RGB": [(48, 64, 3)]})
    ascend_counts.main()
    assert "| RGB | constant | 8 | 0.125 | 0 | 0.125 | 0.125 | 0 |" in capsys.readouterr().out


def test_mixed_sizes_share_a_launch_and_mixed_types_share_the_copies(open_chips):
    acl, chip = open_chips()
    rgb = [blend(480, 854, 3), blend(1, 1, 3), blend(33, 7, 3)]
    planes = [blend(48, 86), blend(24, 43), blend(24, 43), blend(5, 5, 4)]
    cuts = [Select.plan(noise(*shape) > 127, np.uint8(255), np.uint8(0)) for shape in [(40, 50), (9, 70, 1)]]
    diagonals = [Diagonal.plan(noise(5)), Diagonal.plan(noise(3, 5))]
    counts = counted(acl, chip, [rgb[0], *planes, cuts[0], *rgb[1:], *diagonals, cuts[1]])
    assert calls(counts) == [1, 0, 4, 1, 0]
    assert (counts["aclnnBlendImagesCustom"], counts["aclnnBackgroundReplace"], counts["aclnnSWhere"]) == (1, 1, 2)


def test_scalars_are_broadcast_on_the_card(open_chips):
    acl, chip = open_chips()
    condition = noise(512, 512) > 127
    jobs = [Select.plan(condition, np.uint8(x), np.uint8(y)) for x, y in [(255, 0), (0, 255)]]
    assert counted(acl, chip, jobs)["bytes of uploads"] < 2.01 * condition.size


def test_a_warm_batch_takes_no_frame_sized_host_memory(open_chips):
    _, chip = open_chips()
    jobs = [blend(1080, 1920), blend_over(noise(720, 1280, 3))]
    chip.run(jobs)
    tracemalloc.start()
    chip.run(jobs)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


def test_the_workspace_is_allocated_once(open_chips):
    acl, chip = open_chips(workspace_bytes=5000)
    assert [counted(acl, chip, [blend(9, 9), blend(9, 9, 3)])["allocations"] for _ in range(3)] == [1, 0, 0]


def test_the_workspace_grows_while_queued_work_uses_the_old_one(open_chips, monkeypatch):
    acl, chip = open_chips(workspace_bytes=100)
    launch = acl.aclnn.phase_two

    def launch_and_ask_for_more(*arguments):
        status = launch(*arguments)
        acl.state.settings.workspace_bytes *= 10
        return status

    monkeypatch.setattr(acl.aclnn, "phase_two", launch_and_ask_for_more)
    assert counted(acl, chip, [blend(9, 9), blend(9, 9, 3)])["allocations"] == 2


def test_more_pixels_than_one_launch_may_take(open_chips):
    acl, chip = open_chips()
    assert counted(acl, chip, [blend(4100, 4100, 3)])["launches"] == 2


@pytest.mark.parametrize(
    "jobs",
    [
        lambda: [blend(700, 500, 3)],
        lambda: [blend(2, 200_000, 4)],
        lambda: [blend_over(noise(700, 500, 3))],
        lambda: [blend(50, 60 + index, 3) for index in range(100)],
        lambda: [Blend.plan(noise(9, 200, 150, 3), noise(9, 200, 150, 3), noise(9, 200, 150) / 255)],
        lambda: [Select.plan(noise(900, 1) > 127, noise(500).astype("f4"), noise(900, 500).astype("f4"))],
        lambda: [Select.plan(noise(900, 500, 1) > 127, noise(900, 500, 3), 0)],
        lambda: [Diagonal.plan(noise(2, 700).astype("f4"))],
        lambda: [Diagonal.plan(noise(40_000, 6))],
    ],
)
def test_huge_jobs_and_batches_go_in_rounds(small_slots, open_chips, jobs):
    acl, chip = open_chips()
    counts = counted(acl, chip, jobs())
    assert counts["downloads"] > 1
    assert counts["allocations"] == 0


def test_a_chip_holds_the_stated_memory(open_chips):
    acl, _ = open_chips()
    buffers = [buffer for buffer in acl.state.live.values() if isinstance(buffer, acl.memory.Buffer)]
    pinned, card = (sum(len(buffer.addresses) for buffer in buffers if buffer.chip == chip) for chip in (None, 0))
    assert (pinned / limits.MIB, card / limits.MIB) == (576, 1600)


def test_an_unsupported_type_spoils_neither_its_batch_nor_the_chip(open_chips):
    _, chip = open_chips()
    good, floats = blend(9, 9), np.zeros((9, 9), np.float32)
    before = good.out.copy()
    with pytest.raises(TypeError, match="float32"):
        chip.run([good, Blend.plan(floats, floats, floats)])
    assert np.array_equal(good.out, before)
    run_and_check(chip, [good])
