"""A chat's messages from standard input: typed, piped or redirected from a file."""

import contextlib
import io
import itertools
import os
import stat
import sys
from collections.abc import Iterator

from app.cli.arguments import UsageError
from app.cli.terminal import warn
from app.files import decode_text, encoding_of
from app.schema.requests import MAX_TEXT_CHARACTERS

_MAX_BYTES = 4 * (MAX_TEXT_CHARACTERS + 1)  # in UTF-32, with its byte-order mark
_TOO_LONG = f"A message on standard input has more than {MAX_TEXT_CHARACTERS:,} characters. Shorten it."
_END_KEYS = "Ctrl+Z and Enter" if sys.platform == "win32" else "Ctrl+D"


def read_message() -> str:
    """All of the input, without the line ends that `echo` and editors put after it."""
    if sys.stdin.isatty():
        warn(f"Type the message, and end it with {_END_KEYS} on a line of its own.")
    data = sys.stdin.buffer.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise UsageError(_TOO_LONG)
    if (text := decode_text(data)) is None:
        raise UsageError("Standard input is not text in UTF-8. Convert it to UTF-8, and try again.")
    if not text.strip("\ufeff \t\n"):
        raise UsageError("Standard input is empty. Pipe the message in, or give it as --prompt TEXT.")
    return text.removeprefix("\ufeff").rstrip("\n")  # PowerShell may add a second byte-order mark


def messages() -> Iterator[str]:
    """One for each line, as soon as the line has arrived."""
    for number, line in enumerate(_typed_lines() if sys.stdin.isatty() else _piped_lines(), 1):
        if "\ufffd" in line or "\0" in line:
            warn(f"Line {number} is not text in UTF-8, so the model gets it garbled. Convert it to UTF-8.")
        yield line.removeprefix("\ufeff").strip()


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (gives `input` line editing)
    with contextlib.suppress(EOFError):
        yield from map(input, itertools.repeat("> "))


def _piped_lines() -> Iterator[str]:
    assert isinstance(sys.stdin, io.TextIOWrapper) and isinstance(sys.stdin.buffer, io.BufferedReader)
    sys.stdin.reconfigure(encoding=encoding_of(sys.stdin.buffer.peek(4)), errors="replace", newline=None)
    while line := sys.stdin.readline(MAX_TEXT_CHARACTERS + 2):
        if len(line.rstrip("\n")) > MAX_TEXT_CHARACTERS:
            raise UsageError(_TOO_LONG)
        yield line


def has_unread_input() -> bool:
    """Whether a file or a pipe has input, or may yet get some. It neither waits nor reads."""
    try:
        descriptor = sys.stdin.fileno()
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode):
            return status.st_size > os.lseek(descriptor, 0, os.SEEK_CUR)
        is_pipe = stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode)
        return is_pipe and not _has_ended(descriptor)
    except OSError:
        return False


def _has_ended(pipe: int) -> bool:
    """Programs that start others often give them a pipe that is closed and empty."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        try:
            _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))
        except BrokenPipeError:
            return True
        return False
    else:  # noqa: RET505 (mypy needs it to skip the other system's half)
        import fcntl
        import select
        import termios

        is_readable = bool(select.select([pipe], [], [], 0)[0])
        return is_readable and not any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))
