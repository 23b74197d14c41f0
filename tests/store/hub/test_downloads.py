"""Downloads from a stand-in for the hub: the token, the cache, resuming, and damage on the way."""

import shutil
import subprocess

import pytest

from app.control import commands
from app.errors import PotluckError
from app.messages.hub import HubCode
from tests.support.ggufs import write_granite
from tests.support.hub import COMMIT, WEIGHTS, add_from, flipping
from tests.support.in_process import failure, potluck_json
from tests.support.nodes import eventually, folder_bytes
from tests.support.processes import Serving, command_line, environment, free_port


def test_a_download_uses_the_token_and_leaves_no_second_copy(hub, root, tmp_path):
    added = potluck_json(tmp_path / "home", "add", "acme/tiny", HF_TOKEN="hf_secret\n", **hub.variables)
    assert (added["name"], added["root"]) == ("acme/tiny", root)
    assert (hub.tokens, hub.cdn_tokens) == ({"Bearer hf_secret"}, {None})
    assert folder_bytes(tmp_path / "home") + folder_bytes(tmp_path / "hf") < 1.1 * added["bytes"]


def test_each_file_is_resolved_once_and_each_byte_is_sent_once(hub, node, root, both_ways):
    assert add_from(hub, node).root == root
    assert hub.count("resolve") == 4 and 0 < hub.sent_bytes - folder_bytes(hub.folder) < 2000


def test_chatting_with_a_hub_id_downloads_it(hub, tmp_path):
    flags = "--prompt", "Hi", "--max-tokens", 3, "--temperature", 0
    assert len(potluck_json(tmp_path / "home", "chat", "acme/tiny", *flags, **hub.variables)["tokens"]) == 3


def snapshot_in_cache(tmp_path):
    cached = tmp_path / "hf/hub/models--acme--tiny"
    (cached / "refs").mkdir(parents=True)
    (cached / "refs/main").write_text(COMMIT)
    return cached / "snapshots" / COMMIT


@pytest.mark.parametrize("state", ["reachable", "unreachable", "offline mode"])
def test_the_hugging_face_cache_is_used_and_left_alone(hub, node, root, moe, tmp_path, state):
    snapshot = shutil.copytree(moe, snapshot_in_cache(tmp_path))
    variables = {
        "unreachable": {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"},
        "offline mode": {"HF_HUB_OFFLINE": "1"},
    }.get(state, {})
    assert add_from(hub, node, **variables).root == root
    assert hub.count("resolve") == 0 and bool(hub.requests) == (state == "reachable")
    assert (snapshot / WEIGHTS).exists()


def test_a_cached_gguf_is_added_offline_and_a_missing_part_is_put_down_to_the_connection(hub, node, tmp_path):
    first = write_granite(snapshot_in_cache(tmp_path) / "tiny-F32.gguf", parts=2)
    assert add_from(hub, node, HF_HUB_OFFLINE="1").root == node.add(first).root
    first.with_name("tiny-F32-00002-of-00002.gguf").unlink()
    with pytest.raises(PotluckError) as raised:
        add_from(hub, node, HF_HUB_OFFLINE="1")
    assert raised.value.message.code is HubCode.OFFLINE_MODE


def test_broken_connections_are_resumed(hub, node, root):
    hub.alter = lambda data: data[:300_000]
    assert add_from(hub, node).root == root
    assert len(hub.starts) > 3 and hub.starts == sorted(set(hub.starts))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_killed_download_resumes(hub, root, tmp_path, ranges):
    home, hub.alter, hub.ranges = tmp_path / "home", lambda data: data[:600_000], ranges
    hub.may_close.clear()
    with subprocess.Popen(
        command_line(["add", "acme/tiny"]), env=environment(home, **hub.variables)
    ) as process:
        eventually(lambda: folder_bytes(home) > 500_000, 60)
        process.kill()
    assert potluck_json(home, "models")["models"] == []
    hub.alter = lambda data: data
    hub.may_close.set()
    assert potluck_json(home, "add", "acme/tiny", **hub.variables)["root"] == root
    assert (hub.starts[1] > 450_000) == ranges


@pytest.mark.parametrize(
    ("name", "offset"),
    [(WEIGHTS, 700_000), (WEIGHTS, 0), (WEIGHTS, 6), (WEIGHTS, 36), (WEIGHTS, 50), ("tokenizer.json", 2000)],
    ids=["weight", "length", "absurd length", "description", "tensor's name", "tokenizer"],
)
def test_one_wrong_byte_is_fetched_again(hub, node, root, both_ways, name, offset):
    hit = flipping(hub, name, offset)
    added = add_from(hub, node)
    assert hit and added.root == root
    assert node.store.inventory() == {root, *node.store.manifest(root).digests}


def test_one_wrong_byte_in_a_ggufs_template_does_not_reach_the_pack(hub, node, both_ways):
    file = write_granite(hub.folder / "tiny-F32.gguf")
    hit = flipping(hub, file.name, file.read_bytes().index(b"assistant"))
    assert add_from(hub, node, "acme/tiny:F32").root == node.add(file).root and hit


def test_a_file_that_always_arrives_damaged_is_given_up_and_nothing_of_it_is_reused(
    hub, node, root, both_ways
):
    hit = flipping(hub, WEIGHTS, 700_000, times=100)
    with pytest.raises(PotluckError) as raised:
        add_from(hub, node)
    assert raised.value.message == HubCode.ARRIVED_DAMAGED(name=WEIGHTS) and len(hit) == 3
    assert node.call(commands.ListModels()).models == []
    hub.edit = lambda request, reply: None
    assert add_from(hub, node).root == root


def test_an_unknown_architecture_is_refused_before_the_weights_are_downloaded(hub, tmp_path):
    (hub.folder / "config.json").write_text('{"model_type": "mamba"}')
    assert "mamba" in failure(tmp_path / "home", "add", "acme/tiny", **hub.variables)
    assert hub.starts == [] and not any((tmp_path / "home/store/downloads").iterdir())


def test_a_running_node_uses_the_commands_token_endpoint_and_proxy(hub, tmp_path):
    closed = f"http://127.0.0.1:{free_port()}"
    with Serving(tmp_path / "home", HF_ENDPOINT=closed, HF_HOME=tmp_path / "hf", http_proxy=closed) as node:
        potluck_json(node.home, "add", "acme/tiny", HF_TOKEN="hf_secret", http_proxy=hub.cdn, **hub.variables)
    assert hub.tokens == {"Bearer hf_secret"} and all(request.is_proxied for request in hub.requests)


def test_weights_that_are_refused_are_not_kept(hub, tmp_path):
    (hub.folder / WEIGHTS).write_bytes((hub.folder / WEIGHTS).read_bytes()[:-1])
    assert "truncated" in failure(tmp_path / "home", "add", "acme/tiny", **hub.variables)
    assert hub.starts == [] and folder_bytes(tmp_path / "home/store") < 100
