"""`matte=mask`: the supplied mask."""

from ..errors import InvalidInputError
from .base import Matte, MatteInput, MatteSource


class Source(MatteSource):
    async def compute_matte(self, request: MatteInput) -> Matte:
        if request.mask is None:
            raise InvalidInputError(
                "mask: matte=mask, but no mask was given. Send one, or use matte=person.", code="missing_input"
            )
        return Matte(request.mask, request.frame)
