"""Composites frames in host memory as kernel jobs, which the CPU or an Ascend chip runs."""

from collections.abc import Callable, Sequence
from typing import cast

import cv2

from mattestream_kernels import Blend, Job, Select

from ...frame import Frame, Plane
from ...imaging.frames import get_plane_mattes
from ..base import Backend, Layer
from ..compositor import Compositor


class HostCompositor(Compositor):
    def __init__(self, host: Backend, run_jobs: Callable[[Sequence[Job]], None]) -> None:
        super().__init__(host)
        self._run_jobs = run_jobs

    def blend_frames(self, background: Layer, foreground: Frame, alpha: Plane) -> Frame:
        planes = zip(background.frame.planes, foreground.planes, get_plane_mattes(foreground, alpha), strict=True)
        jobs = [Blend.plan(*arguments, constant_background=background.is_constant) for arguments in planes]
        self._run_jobs(jobs)
        return Frame(tuple(job.out for job in jobs), foreground.space)

    def select_pixels(self, background: Frame, foreground: Frame, alpha: Plane) -> Frame:
        planes = zip(background.planes, foreground.planes, get_plane_mattes(foreground, alpha), strict=True)
        jobs = [
            Select.plan((matte > 0).reshape(*matte.shape, *[1] * (front.ndim - 2)), front, back)
            for back, front, matte in planes
        ]
        self._run_jobs(jobs)
        return Frame(tuple(job.out for job in jobs), foreground.space)

    def merge_alphas(self, lower: Plane, upper: Plane) -> tuple[Plane, Plane]:
        merged = cv2.add(upper, cv2.multiply(lower, 255 - upper, scale=1 / 255))
        return cast(tuple[Plane, Plane], (merged, cv2.divide(upper, merged, scale=255)))

    def copy_plane(self, plane: Plane) -> Plane:
        return plane.copy()
