"""The report for a bug tells what a developer needs, and none of the secrets that are planted here."""

import json
import logging
import re
from pathlib import Path

import pytest
from PySide6.QtWidgets import QFileDialog

from app import VERSION
from app.api.key import api_key
from app.config.settings import Profile
from app.control import commands
from app.host.cpu_name import cpu_name
from app.ui.bug_report.contents import gather
from app.ui.bug_report.redaction import redact
from tests.ui.driving import chat, press, see

CHAT = 'zebra crossing\nzebra\n\nTraceback (most recent call last):\n  File "zebra.py", line 1, in zebra\n'


def save(window, monkeypatch, path):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    window.show_page("settings")
    press(window.settings, "Save a report")


def fail_quoting(text):
    try:
        try:
            raise KeyError(text)
        except KeyError as error:
            raise ValueError(text) from error
    except ValueError:
        logging.getLogger("app.control.server").exception("a command failed")


def test_the_report_has_the_facts_and_no_secret(chatty, pc, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "an odd token")
    chat(chatty, "Where is the zebra?")
    invite = pc.call(commands.MakeInvite()).invite
    secrets = [invite, invite.rpartition("/")[2].upper(), api_key(pc.profile), pc.key, "an odd token"]
    secrets += [json.loads((pc.home / name).read_text())["secret"] for name in ("identity.key", "swarm.json")]
    for secret in secrets:
        logging.getLogger("app.net").warning("planted <%s>", secret)
    fail_quoting(CHAT)
    logging.getLogger("app.net").warning("the last line")
    (pc.home / "window.log.1").write_bytes(b"2026-01-02 03:04:05,678 ERROR app.ui.main: OldError \xff\n")
    assert all(secret in pc.profile.log_file.read_text("utf-8") for secret in (*secrets, "zebra"))

    save(chatty, monkeypatch, file := tmp_path / "보고서.txt")
    see(chatty.settings, f"Saved as {file}.")
    report = file.read_text("utf-8")
    assert [secret for secret in (*secrets, "zebra") if secret[-12:] in report] == []
    assert report.count("planted <") == len(secrets)
    for fact in (f"Potluck {VERSION}", cpu_name(), "Graphics card", "audience: network", "OldError"):
        assert fact in report
    assert re.search(r"in fail_quoting\nKeyError\nTraceback.*\n.*\nValueError\n.*the last line", report)


def test_a_report_that_cannot_be_written_says_why(window, monkeypatch, tmp_path):
    save(window, monkeypatch, tmp_path / "gone" / "report.txt")
    see(window.settings, "gone")
    save(window, monkeypatch, tmp_path / "report.txt")
    see(window.settings, "Saved as")


def test_a_report_is_made_when_the_node_cannot_start(tmp_path):
    (tmp_path / "settings.json").write_text("{")
    (tmp_path / "api.key").write_text("{")
    report = gather(Profile(tmp_path, tmp_path), "It crashed.")
    assert all(fact in report for fact in ("not running", "It crashed.", "settings.json", "Kernels: "))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["api.key", "settings.json"]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("proxy http://ada:p@ss@proxy:3128/ failed", "proxy http://[removed]@proxy:3128/ failed"),
        ("'https://cdn/a.gguf?Expires=1&Signature=x~y'", "'https://cdn/a.gguf?[removed]'"),
        ("Authorization: Bearer sk-abc hf_" + "aB" * 17, "Authorization: Bearer [removed] [removed]"),
        (
            "45.1.0.2:41527 [2a0f:1::9]:1 2a0f:1::9: no",
            "[public IPv4]:41527 [[public IPv6]]:1 [public IPv6]: no",
        ),
        (str(Path.home() / "models"), str(Path("~/models"))),
        *[
            (text, text)
            for text in ("192.168.1.9:41527 at 2026-01-02 20:26:05", "Qwen3-30B-A3B-Instruct-2507")
        ],
    ],
)
def test_what_has_the_form_of_a_secret_is_removed(text, left):
    assert redact(text, ["", "1"]) == left
