"""What the node does while its store is being moved, and after a move that was cut short."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.config.settings import load_settings
from app.control import client, commands
from app.errors import PotluckError
from app.jobs import Notice
from app.messages.node import NodeCode
from app.node.network_mode import NetworkMode
from app.store import maintenance
from app.store.blobs import BlobFolder
from tests.support.nodes import eventually


@pytest.fixture
def threads(stack):
    return stack.enter_context(ThreadPoolExecutor())


@pytest.fixture
def slow_move(origin, threads, tmp_path, monkeypatch):
    """A move that has copied its first chunk, and goes on when the test calls this."""
    copying, go_on, flush = threading.Event(), threading.Event(), BlobFolder.flush

    def slow_flush(blobs, digest):
        copying.set()
        assert go_on.wait(60)
        flush(blobs, digest)

    monkeypatch.setattr(BlobFolder, "flush", slow_flush)
    move = threads.submit(origin.call, commands.MoveStore(str(tmp_path / "drive")))
    assert copying.wait(60)

    def finish():
        assert not move.done()
        go_on.set()
        move.result(60)

    yield finish
    go_on.set()


def is_whole(node):
    (model,) = node.call(commands.ListModels()).models
    return model.complete and node.call(commands.VerifyStore()).damaged == 0


def test_settings_status_and_the_tray_work_during_a_move(origin, slow_move, tmp_path):
    origin.call(commands.Connect("off"))
    assert origin.call(commands.Configure({"theme": "dark", "ram": "1MB"})).theme == "dark"
    with contextlib.closing(client.Request(origin.profile, commands.Watch())) as watch:
        overviews = []
        with pytest.raises(PotluckError):
            watch.wait(lambda overview: (overviews.append(overview), watch.cancel()))
    for status in (overviews[0].status, origin.status()):
        assert (status.activity, status.contributing) == (NodeCode.MOVING_STORE(), False)

    slow_move()
    saved = load_settings(origin.profile)
    assert (saved.theme, saved.ram, saved.store) == ("dark", 10**6, str(tmp_path / "drive"))
    assert eventually(lambda: origin.share(origin.root)) and is_whole(origin)


def test_a_donor_that_was_switched_off_during_a_move_stays_off(origin, slow_move):
    origin.call(commands.Configure({"contribute": "off"}))
    slow_move()
    assert not origin.status().contributing


def test_a_smaller_quota_is_enforced_after_the_move(origin, slow_move, monkeypatch):
    quotas = []
    monkeypatch.setattr(origin.node.donor_service, "enforce_quota", quotas.append)
    origin.call(commands.Configure({"disk": "1MB"}))
    assert quotas == []
    slow_move()
    assert quotas == [10**6]


def test_an_edit_by_hand_during_a_move_is_kept(origin, slow_move, tmp_path):
    origin.profile.settings_file.write_text('{"theme": "light"}')
    slow_move()
    saved = load_settings(origin.profile)
    assert (saved.theme, saved.store) == ("light", str(tmp_path / "drive"))


def test_a_second_move_is_refused(origin, slow_move, tmp_path):
    with pytest.raises(PotluckError) as refusal:
        origin.call(commands.MoveStore(str(tmp_path / "other")))
    assert refusal.value.message.code is NodeCode.ALREADY_MOVING and not origin.status().contributing
    slow_move()
    assert origin.status().store == str(tmp_path / "drive") and not (tmp_path / "other").exists()


def test_work_on_the_store_waits_for_the_move(origin, slow_move, threads, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "note.txt").write_text("kimchi")
    old, heard = origin.store.folder, []
    published = threads.submit(origin.call, commands.Publish(str(notes)), heard.append)
    reply = threads.submit(origin.chat, "tiny", hear=heard.append)
    eventually(lambda: heard == 2 * [Notice(NodeCode.WAITING_FOR_MOVE())])
    slow_move()
    assert len(reply.result(60).tokens) == 12
    origin.call(commands.Get(published.result(60).root, str(tmp_path / "out")))
    assert (tmp_path / "out/note.txt").read_text() == "kimchi" and not old.exists()


def test_a_store_that_is_in_use_is_not_moved(origin, threads, tmp_path, monkeypatch):
    started, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(maintenance, "verify", lambda store, job: (started.set(), go_on.wait(60)) and (0, 0))
    threads.submit(origin.call, commands.VerifyStore())
    assert started.wait(60)
    with pytest.raises(PotluckError) as refusal:
        origin.call(commands.MoveStore(str(tmp_path / "drive")))
    go_on.set()
    assert refusal.value.message.code is NodeCode.STORE_IN_USE and origin.status().contributing


@pytest.mark.parametrize(
    ("step", "has_switched"),
    [
        ("app.store.blobs.BlobFolder.flush", False),
        ("app.store.maintenance.write_record", False),
        ("app.config.live_settings.save_settings", False),
        ("app.swarm.models.registry.ModelRegistry.switch_to", True),
        ("app.store.maintenance._clear_out", True),
    ],
)
def test_a_move_that_ends_at_any_step_loses_nothing(nodes, origin, tmp_path, monkeypatch, step, has_switched):
    def fail(*arguments):
        raise OSError(5, "Input/output error")

    old, drive = origin.store.folder, tmp_path / "drive"
    with monkeypatch.context() as patch, pytest.raises(PotluckError, match="Input/output"):
        patch.setattr(step, fail)
        origin.call(commands.MoveStore(str(drive)))
    origin.close()

    again = nodes("origin")
    assert again.store.folder == (drive if has_switched else old) and is_whole(again)
    if not has_switched:
        again.call(commands.MoveStore(str(drive)))
        assert is_whole(again) and not old.exists()


def test_a_paused_pc_does_not_relay_during_a_move(origin, slow_move, monkeypatch):
    allowed = []
    monkeypatch.setattr(NetworkMode, "apply", lambda mode, settings, may_relay: allowed.append(may_relay))
    origin.call(commands.Configure({"paused_until": int(time.time()) + 3600}))
    assert allowed and not allowed[-1] and origin.status().resting == "paused"
    origin.call(commands.Configure({"paused_until": 0}))
    assert allowed[-1] and not origin.status().contributing
    slow_move()
    assert origin.status().contributing
