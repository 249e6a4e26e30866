"""The errors that reject a request. `detail` names the field, the cause and the remedy."""

import errno

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Problem(Exception):
    """An error that is reported to the caller with `status` and `code`, as opposed to a bug."""

    status = 500
    code = "internal_error"

    def __init__(self, detail: str, *, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code


class UnauthorizedError(Problem):
    status, code = 401, "unauthorized"


class ForbiddenError(Problem):
    status, code = 403, "origin_not_allowed"


class NotFoundError(Problem):
    status, code = 404, "not_found"


class ConflictError(Problem):
    status, code = 409, "conflict"


class ClientTimeoutError(Problem):
    status, code = 408, "too_slow"


class TooLargeError(Problem):
    status, code = 413, "too_large"


class UnsupportedFormatError(Problem):
    status, code = 415, "unsupported_format"


class InvalidInputError(Problem):
    status, code = 422, "invalid_input"


class InvalidOptionError(InvalidInputError):
    code = "invalid_option"


class NoSubjectError(InvalidInputError):
    code = "no_subject"


class CorruptInputError(InvalidInputError):
    code = "damaged_input"


class MissingReferenceError(CorruptInputError):
    """A compressed stream cannot be decoded again until its next key frame."""


class AwaitingKeyFrameError(MissingReferenceError):
    code = "awaiting_keyframe"


class UnavailableError(Problem):
    """The same request may succeed later or on another replica."""

    status, code = 503, "unavailable"
    retry_after = 1


class CapacityError(UnavailableError):
    code = "full"


class DrainingError(UnavailableError):
    code = "draining"

    def __init__(self) -> None:
        super().__init__("The server is shutting down. Try again, to reach another replica or this one restarted.")


class ModelUnavailableError(UnavailableError):
    code = "model_unavailable"
    retry_after = 30


class ModelDownloadingError(ModelUnavailableError):
    """The model will be available once its download ends."""
