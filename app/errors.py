"""Failures that a user can act on. Each message is one line: the cause, then the way out."""

import errno

from app.messages.common import CommonCode
from app.messages.message import Message

_CODES_BY_ERRNO = {
    **dict.fromkeys((errno.ENOENT, errno.ENOTDIR, errno.ELOOP), CommonCode.PATH_NOT_FOUND),
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), CommonCode.PATH_NOT_ALLOWED),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), CommonCode.PATH_WITHOUT_ROOM),
    errno.ENAMETOOLONG: CommonCode.PATH_TOO_LONG,
    errno.EISDIR: CommonCode.PATH_IS_FOLDER,
}


class PotluckError(Exception):
    def __init__(self, message: Message) -> None:
        self.message = message
        super().__init__(message)


class CancelledError(PotluckError):
    def __init__(self) -> None:
        super().__init__(CommonCode.STOPPED())


class BusyError(PotluckError):
    """Another process holds what is needed."""


class ConsentError(PotluckError):
    """It could be done on peers, if the user agreed."""


class InputError(PotluckError):
    """The request itself is at fault, so asking again will not help.

    `code` is the one that the API's clients see. It crosses the control socket beside the message,
    because a node of release 0.1 words its messages itself.
    """

    def __init__(self, message: Message, code: str = "invalid_value") -> None:
        super().__init__(message)
        self.code = code


def explain(error: BaseException) -> Message:
    """A message for any failure, expected or not."""
    if isinstance(error, PotluckError):
        return error.message
    if isinstance(error, MemoryError):
        return CommonCode.OUT_OF_MEMORY()
    if isinstance(error, OSError) and error.filename:
        code = _CODES_BY_ERRNO.get(error.errno or 0, CommonCode.SYSTEM_ERROR_AT)
        return code(reason=error.strerror or error, path=error.filename)
    if isinstance(error, OSError):
        return CommonCode.SYSTEM_ERROR(reason=error.strerror or error)
    return CommonCode.INTERNAL_ERROR(kind=type(error).__name__, detail=error)
