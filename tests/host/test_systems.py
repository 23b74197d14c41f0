"""What macOS needs, as far as another system can show it."""

import contextlib
import plistlib
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest

from app.host import awake, login
from app.net.transport.listener import MAX_CONNECTIONS
from tests.support.nodes import eventually
from tests.support.processes import Serving


@pytest.fixture
def as_macos(monkeypatch, tmp_path):
    for module in (awake, login):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="darwin", executable=sys.executable))
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)


def test_the_login_item_is_not_throttled_even_if_an_older_release_wrote_it(as_macos, tmp_path):
    file = tmp_path / "Library/LaunchAgents/org.potluck.app.plist"
    login.update_login_item()
    assert not file.exists()
    login.set_start_at_login(True)
    assert plistlib.loads(file.read_bytes())["ProcessType"] == "Interactive"

    old = {"Label": "org.potluck.app", "ProgramArguments": ["/elsewhere", "--background"], "RunAtLoad": True}
    file.write_bytes(plistlib.dumps(old))
    login.update_login_item()
    assert plistlib.loads(file.read_bytes()) == old | {"ProcessType": "Interactive"}
    file.write_bytes(damaged := plistlib.dumps(old)[:-40])
    login.update_login_item()
    assert file.read_bytes() == damaged


def test_app_nap_is_held_off_during_a_reply(as_macos, monkeypatch):
    activities = []

    @contextlib.contextmanager
    def nope_scope(reason):
        activities.append(threading.get_ident())
        yield
        activities.remove(threading.get_ident())  # on another thread, the activity would be gone

    monkeypatch.setitem(sys.modules, "appnope", SimpleNamespace(nope_scope=nope_scope))
    monkeypatch.setattr("wakepy.keep.running", lambda **options: contextlib.nullcontext())
    monkeypatch.setattr(awake, "_SHORT_S", 0)
    with awake.Awake().held():
        eventually(lambda: activities)
    eventually(lambda: not activities)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells another process's limits")
def test_a_node_that_starts_with_256_files_makes_room_for_its_connections(tmp_path):
    with Serving(tmp_path, "--ram", 0, prefix=["sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh"]) as node:
        soft, hard = psutil.Process(node.process.pid).rlimit(psutil.RLIMIT_NOFILE)
    assert soft >= min(hard, 4 * MAX_CONNECTIONS) > 256
