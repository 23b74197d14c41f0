"""Runs the real `potluck` command in the test's own process, which saves a second of CPU each time.

The calls are those of `processes.py`. They need the main thread, and a command that ends by itself. Use
`processes.py` for `serve`, `api` and the window, for signals, and for what libraries read at import.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from unittest import mock

from app.cli import main
from tests.support.processes import environment, error_line, json_output


@contextlib.contextmanager
def _redirected(name, descriptor, file):
    """Both Python's stream and the descriptor, which C code and child processes use."""
    usual = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        with (
            open(descriptor, "r" if name == "stdin" else "w", encoding="utf-8", closefd=False) as stream,
            mock.patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(usual, descriptor)
        os.close(usual)


def _text(file):
    file.seek(0)
    return file.read().decode().replace("\r\n", "\n").replace("\r", "\n")  # as `subprocess` reads text


def potluck(home, *words, stdin="", **variables):
    """`stdin` is text or bytes. An exception that would end in a traceback is raised in the test."""
    arguments, given = ["potluck", *map(str, words)], environment(home, **variables)
    with contextlib.ExitStack() as opened:
        files = [opened.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(3)]
        files[0].write(stdin.encode() if isinstance(stdin, str) else stdin)
        files[0].seek(0)
        with contextlib.ExitStack() as changed:
            for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
                changed.enter_context(_redirected(name, descriptor, files[descriptor]))
            changed.enter_context(mock.patch.object(sys, "argv", arguments))
            changed.enter_context(mock.patch.dict(os.environ, given, clear=True))
            changed.enter_context(mock.patch.dict(main._GIVEN_ENVIRONMENT, given, clear=True))
            changed.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            try:
                main.main()
            except SystemExit as end:
                status = end.code or 0
        return subprocess.CompletedProcess(arguments, status, _text(files[1]), _text(files[2]))


def potluck_json(home, *words, **options):
    return json_output(potluck(home, *words, "--json", **options))


def failure(home, *words, **options):
    return error_line(potluck(home, *words, **options))
