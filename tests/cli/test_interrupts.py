"""Ctrl+C in the terminal chat."""

import contextlib
import signal
import subprocess
import sys
import threading
import time

import pytest

from app.config.settings import Profile
from app.control.commands import Chat, Text
from app.control.server import ControlServer
from app.jobs import Progress
from app.messages.common import CommonCode
from app.schema.results import Reply
from tests.support.in_process import potluck_json
from tests.support.processes import command_line, environment

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")


@contextlib.contextmanager
def chatting(home):
    """`potluck chat`, and the first byte of its reply."""
    words = command_line(["chat", "tiny", "--prompt", "Hello", "--temperature", 0, "--threads", 1])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    # A shell's background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(words, env=environment(home, POTLUCK_KERNELS="portable"), **pipes) as process:
        try:
            first = process.stdout.read(1)
            assert first, process.stderr.read()
            yield process, first
        finally:
            process.kill()


def node_that_replies(home, reply):
    def handle(command, job, send):
        return reply(job, send) if isinstance(command, Chat) else None

    return contextlib.closing(ControlServer(Profile(home, home), handle))


def test_ctrl_c_stops_a_reply(tmp_path, moe):
    potluck_json(tmp_path, "add", moe)
    with chatting(tmp_path) as (process, _):
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=20)[1], process.returncode) == (b"", 130)


def test_ctrl_c_in_the_middle_of_a_message_loses_nothing(tmp_path):
    # It prints nothing, and is so large that the chat is nearly always in the middle of reading one.
    filler, sent = Progress(CommonCode.VERBATIM(text="x" * 200_000), 0, 1), []

    def reply(job, send):
        while not job.cancelled:
            send(filler)
            sent.append(f"{len(sent)} ")
            send(Text(sent[-1]))
        return Reply("", [], 0, 0, "", 0, 0, 0, "cancelled", 0)

    with node_that_replies(tmp_path, reply):
        for _ in range(5):
            sent.clear()
            with chatting(tmp_path) as (process, first):
                time.sleep(0.02)  # away from the printing of that byte
                process.send_signal(signal.SIGINT)
                rest, errors = process.communicate(timeout=20)
            assert (errors, process.returncode) == (b"", 130)
            assert (first + rest).decode() == "".join(sent) + "\n"


def test_a_second_ctrl_c_leaves_a_node_that_does_not_stop(tmp_path):
    heard, over = threading.Event(), threading.Event()

    def reply(job, send):
        send(Text("x"))
        while not over.wait(0.01):
            if job.cancelled:
                heard.set()

    with node_that_replies(tmp_path, reply), chatting(tmp_path) as (process, _):
        process.send_signal(signal.SIGINT)
        assert heard.wait(20) and process.poll() is None
        process.send_signal(signal.SIGINT)
        ended = process.communicate(timeout=20)[1], process.returncode
        over.set()
    assert ended == (b"", 130)
