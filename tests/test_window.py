"""The window and the tray, against real nodes."""

import os
import time

import pytest
from PySide6.QtCore import Qt

from app.control import client, commands
from app.settings import Profile, load_settings
from app.ui.backend import Backend
from app.ui.window import Window
from tests.nodes import EXPERTS
from tests.processes import potluck_json

PATIENCE = {"timeout": 30_000}


@pytest.fixture
def open_window(qtbot, stack, monkeypatch):
    def open_at(home, *peers):
        monkeypatch.setitem(os.environ, "POTLUCK_HOME", str(home))
        wish = commands.Connect("off", peers=[str(peer.address) for peer in peers])
        window = Window(backend := Backend(Profile(home, home), wish, ["--listen", "127.0.0.1:0"]))
        window.backend = backend
        qtbot.addWidget(window)
        stack.callback(backend.quit)
        with qtbot.waitSignal(backend.changed, **PATIENCE):
            backend.start()
        window.show()
        return window

    return open_at


def say(qtbot, window, text):
    window.chat.composer.setPlainText(text)
    qtbot.keyClick(window.chat.composer, Qt.Key.Key_Return)


def texts(window, role):
    return [entry.text() for entry in window.chat.transcript.entries if entry.property("role") == role]


def stop_once_it_streams(qtbot, window):
    qtbot.waitUntil(lambda: len(texts(window, "assistant")[-1]) > 5 or not window.chat.busy, **PATIENCE)
    if window.chat.busy:
        window.chat.send.click()
    qtbot.waitUntil(lambda: not window.chat.busy, **PATIENCE)


def test_a_chat_on_peers_needs_consent_streams_and_stops(qtbot, open_window, origin, tmp_path):
    origin.serve(ram=10**9).corrupt(object, lambda count, data: time.sleep(0.002) or data)
    potluck_json(tmp_path / "pc", "trust", potluck_json(origin.home, "key")["key"])
    window = open_window(tmp_path / "pc", origin)
    qtbot.waitUntil(lambda: window.chat.picker.currentText() == "tiny  (on the network)", **PATIENCE)
    say(qtbot, window, "<b>Hello</b>")
    window.chat.consent.reject()
    assert window.chat.composer.toPlainText() == "<b>Hello</b>" and origin.status().bytes_served == 0

    say(qtbot, window, "<b>Hello</b>")
    next(button for button in window.chat.consent.buttons() if "Use other" in button.text()).click()
    stop_once_it_streams(qtbot, window)
    assert (
        texts(window, "user") == ["<b>Hello</b>"] and "computed with 1 other PC" in texts(window, "note")[-1]
    )
    assert texts(window, "note")[-1].endswith("stopped") or len(texts(window, "assistant")[0]) < 50
    assert {entry.textFormat() for entry in window.chat.transcript.entries} == {Qt.TextFormat.PlainText}

    window.chat.new_chat.click()
    say(qtbot, window, "Again")
    assert window.chat.transcript.entries == [] and window.chat.consent.isVisible()


def test_a_strangers_model_is_marked_and_never_the_default(qtbot, open_window, origin, tmp_path):
    picker = (window := open_window(tmp_path / "pc", origin)).chat.picker
    qtbot.waitUntil(lambda: picker.count() == 3, **PATIENCE)
    assert (
        picker.currentText().endswith("(to download)") and window.chat.download.text() == "&Download 2.67 GB"
    )
    picker.setCurrentIndex(2)
    assert "Nobody that you trust" in window.chat.about.text() and not window.chat.download.isVisible()


def test_the_tray_and_the_sliders_steer_the_donation(qtbot, open_window, moe, tmp_path):
    potluck_json(home := tmp_path / "pc", "add", moe)
    window = open_window(home)
    assert not window.tray.contribute.isChecked() and window.tray.activity.text() == "Not contributing"
    window.tray.contribute.trigger()
    qtbot.waitUntil(
        lambda: f"runs {EXPERTS} of {EXPERTS} experts" in window.contribute.shares.text(), **PATIENCE
    )
    assert window.contribute.switch.isChecked()
    window.contribute.ram.slider.setValue(0)
    window.contribute.disk.number.setValue(3.5)
    qtbot.waitUntil(lambda: "runs 0 of" in window.contribute.shares.text(), **PATIENCE)
    qtbot.waitUntil(lambda: load_settings(Profile(home, home)).disk == 3_500_000_000, **PATIENCE)
    window.contribute.switch.click()
    qtbot.waitUntil(lambda: not window.tray.contribute.isChecked(), **PATIENCE)


def test_the_node_is_restarted_after_a_crash_and_ends_at_quit(qtbot, open_window, moe, tmp_path):
    potluck_json(home := tmp_path / "pc", "add", moe)
    window = open_window(home)
    with qtbot.waitSignals([window.backend.lost, window.backend.changed], order="simple", **PATIENCE):
        window.backend.child.kill()
    say(qtbot, window, "Hello")
    stop_once_it_streams(qtbot, window)
    assert "computed on this PC" in texts(window, "note")[-1]
    child = window.backend.child
    window.backend.quit()
    assert child.returncode == 0 and not client.is_running(Profile(home, home))


def test_a_failure_is_shown_and_the_message_is_not_lost(qtbot, open_window, origin):
    window = open_window(origin.home)
    say(qtbot, window, "x" * 5000)
    qtbot.waitUntil(lambda: bool(texts(window, "problem")), **PATIENCE)
    assert (
        "start a new chat" in texts(window, "problem")[0] and window.chat.composer.toPlainText() == "x" * 5000
    )
    assert window.backend.child is None
