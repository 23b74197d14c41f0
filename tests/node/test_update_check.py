"""The look for a newer release, against a server on loopback."""

import json
import threading
import time

import pytest

from app import VERSION
from app.cli.wording import remarks
from app.control import commands
from app.node import update_check
from tests.support.clock import FakeClock
from tests.support.nodes import eventually
from tests.support.processes import free_port
from tests.support.release_site import NEWER


def test_nothing_is_asked_until_the_owner_wants_it(site, nodes):
    node = nodes("pc").serve()
    time.sleep(0.5)
    assert not site.requests
    node.call(commands.Configure({"look_for_releases": "on"}))
    assert eventually(lambda: node.status().newer_release).version == "10.0.1"
    assert NEWER["page"] in remarks(node.status())[-1]
    assert len(site.requests) == 2 and VERSION not in "".join(site.requests).replace("127.0.0.1", "")
    node.call(commands.Configure({"look_for_releases": "off"}))
    assert node.status().newer_release is None


@pytest.mark.parametrize(("version", "is_newer"), [("0.9.0", False), ("0.10.0", False), ("0.10.1", True)])
def test_versions_compare_as_numbers(site, monkeypatch, stack, version, is_newer):
    monkeypatch.setattr(update_check, "VERSION", "0.10.0")
    site.body, looked = json.dumps(NEWER | {"version": version, "later": 1}).encode(), threading.Event()
    (watch := update_check.UpdateCheck(looked.set)).set_wanted(True)
    stack.callback(watch.set_wanted, False)
    assert looked.wait(60) and bool(watch.newer) == is_newer


@pytest.mark.parametrize(
    "change",
    [
        {"page": "file:///C:/Windows/System32/calc.exe"},
        {"page": "https://example.org/\x1b[2J"},
        {"version": "<b>9</b>"},
        {"format": 2},
        {"padding": "x" * 20_000},
    ],
    ids=["file", "escape", "markup", "format", "length"],
)
def test_a_wrong_answer_is_no_release(site, change):
    assert update_check.newest_release(update_check.release_address())
    site.body = json.dumps(NEWER | change).encode()
    assert update_check.newest_release(update_check.release_address()) is None


def test_a_server_that_is_down_is_no_release():
    assert update_check.newest_release(f"http://127.0.0.1:{free_port()}/") is None


def test_it_looks_once_a_day_and_an_hour_after_a_failure(site, stack):
    clock, looked = FakeClock(), threading.Event()
    (check := update_check.UpdateCheck(looked.set, clock)).set_wanted(True)
    stack.callback(check.set_wanted, False)
    assert looked.wait(60)

    def looks_after(hours):
        site.requests.clear()
        clock.advance(hours * 3600)
        check.look_if_due()
        return bool(site.requests)

    site.body = b"down for maintenance"
    assert [looks_after(hours) for hours in (23.9, 0.2, 0.9, 0.2)] == [False, True, False, True]
    assert check.newer.version == "10.0.1"
