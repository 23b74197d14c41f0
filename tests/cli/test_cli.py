"""The `potluck` command. Only `serve` needs a process of its own."""

import json
import math
import os
import socket
import stat
import sys

import pytest

from app.engine.kernels.library import kernel_sets
from tests.support import processes
from tests.support.in_process import failure, potluck, potluck_json
from tests.support.nodes import EXPERT_BYTES, EXPERTS, eventually
from tests.support.processes import Serving

GREEDY = ("--prompt", "Hello", "--max-tokens", 16, "--temperature", 0)


def test_the_logits_are_the_same_wherever_and_however_the_experts_run(home, tmp_path, stack, nodes, origin):
    root = potluck_json(home, "models")["models"][0]["root"]
    local = potluck_json(home, "chat", "tiny", *GREEDY)
    assert (local["split"], local["peers_used"], len(local["tokens"])) == ("local", 0, 16)
    whole = nodes("whole", origin).serve(root, ram=2 * EXPERTS * EXPERT_BYTES, cores=3)
    # A process of its own, since the kernels are chosen for a whole process.
    flags = "--peer", origin.address, "--model", root, "--ram", EXPERTS // 2 * EXPERT_BYTES, "--threads", 1
    first = stack.enter_context(Serving(tmp_path / "first", *flags, POTLUCK_KERNELS="portable"))
    second = nodes("second", origin, first).serve(root, ram=EXPERTS // 2 * EXPERT_BYTES, cores=2)
    for index, kernels in enumerate(kernel_sets()):
        for donors, split in (([whole], "experts"), ([first, second], "experts"), ([whole], "layers")):
            peers = [word for donor in donors for word in ("--peer", donor.address)]
            words = "chat", root, *GREEDY, *peers, "--threads", 1 + index % 3, "--split", split
            reply = potluck_json(tmp_path / "chatter", *words, POTLUCK_KERNELS=kernels)
            assert (reply["logits_sha256"], reply["text"]) == (local["logits_sha256"], local["text"])
            assert (reply["split"], reply["peers_used"]) == (split, len(donors))


def test_a_seed_repeats_a_reply(home):
    first, again, other = (
        potluck_json(home, "chat", "--prompt", "Hi", "--max-tokens", 20, "--seed", s) for s in (7, 7, 8)
    )
    assert first["tokens"] == again["tokens"] != other["tokens"]
    assert (
        potluck(home, "chat", "--prompt", "Hi", "--max-tokens", 20, "--seed", 7).stdout
        == first["text"].replace("\r", "\n") + "\n"
    )


def test_a_conversation_reuses_its_cache(home):
    done = potluck(
        home, "chat", "tiny", "--max-tokens", 4, "--temperature", 0, "--json", stdin="One\nTwo\n/new\nThree\n"
    )
    first, second, third = map(json.loads, done.stdout.split("\n")[:-1])
    assert second["prompt_tokens"] > second["cached_tokens"] >= first["prompt_tokens"]
    assert third["prompt_tokens"] == first["prompt_tokens"] + 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_the_app_is_the_terminal_chat(home):
    done = potluck(home, stdin="/quit\n", DISPLAY="", WAYLAND_DISPLAY="", QT_QPA_PLATFORM="")
    assert done.returncode == 0 and "terminal chat" in done.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_score(home, tmp_path, encoding):
    (tmp_path / "text").write_text("héllo\nworld", encoding, newline="\r\n")
    scores = potluck_json(home, "score", "tiny", tmp_path / "text")
    assert (len(scores["tokens"]), len(scores["logprobs"]), len(scores["top"])) == (12, 11, 11)
    assert scores["perplexity"] == pytest.approx(math.exp(-sum(scores["logprobs"]) / 11))


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        (["chat", "absent", "--prompt", "x"], {}, "no model 'absent'"),
        (["chat", "f" * 64, "--prompt", "x"], {}, "No peer that can be reached has the model"),
        (["chat", "tiny", "--prompt", "", "--raw"], {}, "prompt is empty"),
        (["chat", "tiny", "--prompt", "x" * 5000], {}, "this model takes 4,095"),
        (
            ["chat", "tiny", "--prompt", "x", "--split", "experts"],
            {},
            "Nobody runs 24 of the model's 24 experts",
        ),
        (["chat", "tiny", "--prompt", "x", "--ram", "0"], {}, "experts need 470 kB of RAM"),
        (["chat", "--temperature", "nan"], {}, "not a number from 0 to 100"),
        (["chat", "--peer", "a:b"], {}, "not an address"),
        (["chat", "--prompt", "x"], {"POTLUCK_KERNELS": "mmx"}, "cannot run the kernels 'mmx'"),
        (["chat", "--prompt", "x"], {"LUMABRI_VERIFY": "101"}, "LUMABRI_VERIFY"),
        (["serve", "--ram", "lots"], {}, "not a size"),
        (["status", "--discover", "radio"], {}, "cannot discover peers by 'radio'"),
        (["add", "./absent"], {}, "neither a folder, a GGUF file nor a hub id"),
        # Windows makes up a home folder for any user's name.
        (
            ["add", "~nobody-at-all/x"],
            {},
            "nobody-at-all" if os.name == "nt" else "neither a folder, a GGUF file nor a hub id",
        ),
        (["score", "tiny", "absent.txt"], {}, "absent.txt"),
        (["remove", "absent"], {}, "no model 'absent'"),
        (["set", "colour", "red"], {}, "no setting 'colour'"),
        (["trust", "xyz"], {}, "not a key"),
        (["dance"], {}, "invalid choice"),
    ],
)
def test_a_failure_is_one_line(home, words, variables, message):
    assert message in failure(home, *words, **variables)


def test_a_busy_port_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"Cannot listen on {address}" in failure(home, "serve", "--listen", address)


def test_encryption_cannot_be_turned_off(home):
    assert "encryption stays on" in potluck(home, "key", LUMABRI_ENCRYPT=0).stderr


def test_commands_go_through_the_running_node(tmp_path, moe):
    home = tmp_path / ("a long name " * 12).strip()
    with Serving(home, "--ram", "1MB") as node:
        assert "already running" in failure(home, "serve")
        potluck_json(home, "add", moe)
        eventually(lambda: [share["experts"] for share in node.status()["shares"]] == [EXPERTS])
        assert "runs 24 of 24 experts" in potluck(home, "status").stdout
        done = potluck(home, "chat", *GREEDY, "--listen", "127.0.0.1:1", "--json")
        assert "--listen is not honoured" in done.stderr and json.loads(done.stdout)["split"] == "local"
        potluck_json(home, "set", "ram", 5 * EXPERT_BYTES)
        eventually(lambda: node.status()["ram_used"] == 5 * EXPERT_BYTES)
        if sys.platform != "win32":
            secrets = [home / name for name in ("node.json", "identity.key", "publisher.key")]
            assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}
            node.process.terminate()
            assert node.process.wait(10) == 0 and not (home / "node.json").exists()
    assert potluck_json(home, "status")["contributing"] is False


def test_a_killed_node_is_no_obstacle(tmp_path):
    Serving(tmp_path).close()
    assert (tmp_path / "node.json").exists()
    assert potluck_json(tmp_path, "status")["peers"] == []
    assert not (tmp_path / "node.json").exists()


@pytest.mark.parametrize(
    ("command", "has_node", "unneeded"),
    [
        ("--help", False, {"numpy", "filelock", "nacl", "psutil", "app.control", "app.config"}),
        ("status", True, {"numpy", "filelock", "app.node", "app.net", "app.engine"}),
        ("status", False, {"jinja2", "tokenizers", "app.chat", "app.shim", "app.swarm.client"}),
        ("quit", False, {"numpy", "app.net", "app.store"}),
    ],
)
def test_light_commands_import_little(nodes, tmp_path, command, has_node, unneeded):
    done = processes.potluck(nodes("pc").home if has_node else tmp_path, command, PYTHONPROFILEIMPORTTIME=1)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "argparse" in imported and not imported & unneeded
