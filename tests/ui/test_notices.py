"""Invites that are clicked, and the banners about the installation."""

import os
import sys
import threading

import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QFileOpenEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

from app.config.settings import Profile
from app.control import commands, single_instance
from app.files import try_lock
from app.host.firewall import Firewall
from app.ui.single_instance import SingleInstance
from tests.support.release_site import NEWER
from tests.ui.driving import buttons, dialog, press, see, until, words


@pytest.mark.parametrize("folder", ["short", "long" * 20])
def test_the_running_window_hears_links_whole(qtbot, tmp_path, stack, folder):
    (profile := Profile(tmp_path / folder, tmp_path / folder)).create()
    assert not single_instance.send(profile, single_instance.WindowRequest())
    stack.callback(try_lock(profile.data / single_instance.LOCK_FILE).release)
    heard, requests = (
        [],
        [
            single_instance.WindowRequest(invite='potluck://"김"\n' * 100),
            single_instance.WindowRequest(quit=True),
        ],
    )
    caller = threading.Thread(target=lambda: [single_instance.send(profile, request) for request in requests])
    caller.start()
    stack.callback((listener := SingleInstance(profile)).close)
    listener.requested.connect(heard.append)
    until(lambda: not caller.is_alive())
    listener.eventFilter(listener, QFileOpenEvent(QUrl("potluck://join/abc")))
    assert heard == [*requests, single_instance.WindowRequest(invite="potluck://join/abc")]


def test_a_clicked_invite_needs_a_click_of_its_own(window, pc, nodes):
    link = nodes("friend").call(commands.MakeInvite()).invite
    window.offer_invite(link + "/")
    see(dialog(window), "Join only if you know who sent it")
    QTest.keyClick(dialog(window).findChild(QLineEdit), Qt.Key.Key_Return)
    QTest.qWait(300)
    assert pc.status().swarm == "open"
    press(dialog(window), "Join")
    until(lambda: pc.status().swarm == "private" and pc.status().peers)


def test_the_first_run_takes_a_clicked_invite_and_explains_the_firewall(open_window, nodes, monkeypatch):
    monkeypatch.setattr(Firewall, "state", lambda self: "unasked")
    window = open_window((pc := nodes("pc")).home, first_run=True, waits=False)
    window.offer_invite(nodes("friend").call(commands.MakeInvite()).invite)
    press(window, "Next")
    see(window, "Join only if you know who sent it")
    assert "Windows will next ask" in words(window) and pc.status().swarm == "open"
    press(window, "Agree")
    until(lambda: pc.status().swarm == "private" and pc.status().peers)


def test_a_firewall_in_the_way_is_named_until_that_is_dismissed(window, pc, monkeypatch):
    monkeypatch.setattr(pc.network.discovery, "firewall", lambda: "blocked")
    see(window, "firewall keeps other PCs out")
    assert bool(buttons(window, "Allow Potluck")) == (sys.platform == "win32")
    press(window, "Not now")
    window.banners.show_status(pc.status())
    assert "firewall keeps other PCs out" not in words(window)


def test_a_newer_release_is_only_told_of(site, window, monkeypatch):
    monkeypatch.setattr(QDesktopServices, "openUrl", (opened := []).append)
    window.show_page("settings")
    press(window, "Look for a newer release")
    see(window, "Potluck 10.0.1 is out.")
    assert not opened
    press(window, "Open its page")
    assert opened == [QUrl(NEWER["page"])]


def test_an_upgrade_beneath_the_app_asks_for_a_restart(open_window, pc, tmp_path, monkeypatch, qtbot):
    for name in ("old", "new"):
        (tmp_path / name).touch()
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", os.fspath(tmp_path / "old"))
    window = open_window(pc.home)
    assert not buttons(window, "Restart")
    (tmp_path / "new").replace(sys.executable)
    with qtbot.waitSignal(window.banners.restart_wanted):
        window.banners.check_for_upgrade()
        press(window, "Restart")
