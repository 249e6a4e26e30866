"""`matte=alpha`: the input's own alpha channel."""

from ..errors import InvalidInputError
from .base import Matte, MatteInput, MatteSource


class Source(MatteSource):
    async def compute_matte(self, request: MatteInput) -> Matte:
        if request.frame.alpha is None:
            raise InvalidInputError("matte: the input has no alpha channel. Send a mask, or use matte=person.")
        return Matte(request.frame.alpha, request.frame)
