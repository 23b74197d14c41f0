"""Commands that start together, with no node running. One of them runs the node for the others."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.cli import connect, serve
from app.cli.connect import PassingNodes, ask, node_for
from app.config.settings import Profile, load_settings
from app.control import client, commands
from app.errors import BusyError
from app.node.node import Node
from tests.support.nodes import eventually


@pytest.fixture
def profile(tmp_path):
    return Profile(tmp_path, tmp_path)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def run_node_until(profile, threads, ends):
    def command():
        with node_for(profile):
            assert ends.wait(20)

    running = threads.submit(command)
    eventually(lambda: client.is_running(profile))
    return running


def test_every_change_of_many_at_once_is_saved(profile, threads):
    def change(name, value):
        with node_for(profile):
            ask(profile, commands.Configure({name: value}))

    for value in range(1, 4):
        names = ("ram", "disk", "cores", "upload_limit", "download_limit", "cache_disk")
        list(threads.map(change, names, [value] * len(names)))
        assert {getattr(load_settings(profile), name) for name in names} == {value}


def test_the_node_stays_for_a_command_that_has_found_it(profile, threads, monkeypatch):
    waits, ends, wait = threading.Event(), threading.Event(), connect._wait_for_others
    monkeypatch.setattr(connect, "_wait_for_others", lambda finish: (waits.set(), wait(finish)))
    first = run_node_until(profile, threads, ends)
    with node_for(profile):
        ends.set()
        assert waits.wait(20)
        assert ask(profile, commands.Configure({"cores": 3})).cores == 3 and not first.done()
    first.result(20)


def test_a_command_that_finds_the_node_ending_runs_the_next(profile, threads):
    def change():
        with node_for(profile):
            return ask(profile, commands.Configure({"cores": 3})).cores

    with contextlib.closing(Node(profile, resident=False)) as node:
        node.finish_work()
        changing = threads.submit(change)
        with pytest.raises(client.NoNodeError):
            ask(profile, commands.GetStatus())
    assert changing.result(20) == 3


def test_a_chat_that_waits_for_its_user_lets_the_other_command_end(profile, threads):
    first = run_node_until(profile, threads, ends := threading.Event())
    with PassingNodes(profile, commands.Connect("off")) as nodes:
        nodes.connect()
        ends.set()
        first.result(20)
        with nodes.held():
            assert ask(profile, commands.GetStatus()).key


def test_serve_waits_for_a_commands_node_and_for_no_other(profile, threads, monkeypatch):
    first = run_node_until(profile, threads, ends := threading.Event())
    monkeypatch.setattr(serve, "running_node", lambda profile: (client.running_node(profile), ends.set())[0])
    with contextlib.closing(serve._resident_node(profile)):
        first.result(20)
        monkeypatch.setattr(serve, "NODE_CHANGE_S", 3600)
        with pytest.raises(BusyError):
            serve._resident_node(profile)
