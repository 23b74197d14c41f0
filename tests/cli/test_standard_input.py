"""Text that is piped to `potluck chat`."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from app.cli import standard_input
from app.config.settings import Profile
from app.control.commands import Chat
from app.control.server import ControlServer
from app.schema.requests import MAX_TEXT_CHARACTERS
from app.schema.results import Reply
from tests.support.in_process import failure, potluck, potluck_json
from tests.support.processes import command_line, environment

LINES = ["héllo", "  김치 🥬", "three"]
SAVED = pytest.mark.parametrize(
    "data",
    [
        "\n".join(LINES).encode(),
        "\r\n".join([*LINES, ""]).encode("utf-8-sig"),
        "\r".join(LINES).encode(),
        ("\ufeff" + "\r\n".join([*LINES, ""])).encode("utf-16-le"),
        ("\ufeff\ufeff" + "\r\n".join([*LINES, ""])).encode("utf-16-be"),
    ],
    ids=["plain", "notepad", "old-mac", "powershell", "two-marks"],
)


@pytest.fixture
def asked(tmp_path, stack):
    """The last message of each chat that reaches the node of the profile `tmp_path`."""
    messages = []

    def handle(command, job, send):
        if isinstance(command, Chat):
            messages.append(command.prompt[-1].content)
            return Reply("", [], 0, 0, "", 0, 0, 0, "stop", 0)
        return None

    stack.enter_context(contextlib.closing(ControlServer(Profile(tmp_path, tmp_path), handle)))
    return messages


@SAVED
def test_piped_lines_are_a_conversation(tmp_path, asked, data):
    done = potluck(tmp_path, "chat", stdin=data)
    assert (done.returncode, done.stderr, asked) == (0, "", [line.strip() for line in LINES])


@SAVED
def test_a_dash_sends_them_as_one_message(tmp_path, asked, data):
    done = potluck(tmp_path, "chat", "--prompt", "-", stdin=data)
    assert (done.returncode, done.stderr, asked) == (0, "", ["\n".join(LINES)])


def test_a_dash_gives_the_reply_that_the_text_gives(home):
    words, text = ("chat", "--max-tokens", 4, "--seed", 1, "--prompt"), "/quit\n\nOne"
    piped, given = potluck_json(home, *words, "-", stdin=text + "\n"), potluck_json(home, *words, text)
    assert piped["logits_sha256"] == given["logits_sha256"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "is empty"), (b"\xef\xbb\xbf \r\n", "is empty"), (b"caf\xe9", "UTF-8"), (b"h\0i\0", "UTF-8")],
)
def test_a_dash_refuses_what_is_no_message(tmp_path, asked, data, cause):
    assert cause in failure(tmp_path, "chat", "--prompt", "-", stdin=data) and not asked


@pytest.mark.parametrize("words", [(), ("--prompt", "-")])
def test_input_past_the_limit_is_refused(tmp_path, asked, words):
    assert (
        "4,000,000" in failure(tmp_path, "chat", *words, stdin=b"x" * 5 * MAX_TEXT_CHARACTERS) and not asked
    )


def test_a_garbled_line_is_sent_with_a_warning(tmp_path, asked):
    done = potluck(tmp_path, "chat", stdin=b"/again\nfine\ncaf\xe9\n")
    assert asked == ["fine", "caf\ufffd"] and "Line 3" in done.stderr and "no message" in done.stderr


def test_a_file_beside_a_prompt_is_warned_of(tmp_path, asked):
    assert "`--prompt -`" in potluck(tmp_path, "chat", "--prompt", "Hi", stdin="notes").stderr
    assert potluck(tmp_path, "chat", "--prompt", "Hi").stderr == "" and asked == ["Hi", "Hi"]


@pytest.mark.parametrize(
    ("data", "is_closed", "is_unread"),
    [(b"notes", True, True), (b"notes", False, True), (b"", False, True), (b"", True, False)],
)
def test_a_pipe_is_noticed_without_reading_or_waiting(monkeypatch, data, is_closed, is_unread):
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as reader, os.fdopen(writing, "wb", buffering=0) as writer:
        writer.write(data)
        if is_closed:
            writer.close()
        monkeypatch.setattr(sys, "stdin", reader)
        assert standard_input.has_unread_input() == is_unread
        writer.close()
        assert reader.read() == data


@pytest.mark.skipif(sys.platform == "win32", reason="has no pseudo-terminal")
def test_nothing_is_unread_in_a_terminal_or_the_null_device(monkeypatch):
    keyboard, terminal = os.openpty()
    for descriptor in (terminal, os.open(os.devnull, os.O_RDONLY)):
        with os.fdopen(descriptor, "rb") as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            assert not standard_input.has_unread_input()
    os.close(keyboard)


def test_each_line_is_answered_before_the_pipe_ends(tmp_path, asked):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command_line(["chat", "--json"]), env=environment(tmp_path), **pipes) as chat:
        for line in (b"a\n", b"b\r\n"):
            chat.stdin.write(line)
            assert json.loads(chat.stdout.readline())["finish"] == "stop"
    assert (chat.returncode, asked) == (0, ["a", "b"])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_closed_streams_are_no_obstacle(tmp_path, asked):
    words = command_line(["chat", "--prompt", "Hi"], prefix=["sh", "-c", '"$@" <&- >&- 2>&-', "sh"])
    assert (subprocess.run(words, env=environment(tmp_path)).returncode, asked) == (0, ["Hi"])
