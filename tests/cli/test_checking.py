"""What a terminal and a pipe get when a donor lies."""

import pytest

from app.control import commands
from app.swarm.client.disputes import ban_liars
from tests.support.in_process import failure, potluck, potluck_json
from tests.support.layer_split import meddle, negated
from tests.support.nodes import eventually

GREEDY = ("--split", "layers", "--temperature", 0, "--max-tokens", 12, "--draft", "off", "--threads", 1)


@pytest.fixture
def donors(nodes, origin, packed_moe):
    return [nodes(name, origin, owning=packed_moe).serve(origin.root, ram=10**8) for name in "ab"]


@pytest.fixture
def here(nodes, origin, donors):
    node = nodes("here", origin, *donors)
    eventually(lambda: sum(bool(held.running) for _, held in node.network.view.holders(origin.root)) == 2)
    return node


def stage_of(here, donors):
    return next(donor for donor in donors if donor.key == here.status().plan.stages[0].key)


@pytest.mark.parametrize("output", ["json", "terminal", "pipe"])
def test_wrong_text_is_taken_back_wherever_it_can_be(here, origin, donors, output, monkeypatch):
    words = here.home, "chat", origin.root, "--prompt", "Hello", *GREEDY
    honest = potluck_json(*words)
    assert (honest["checked"], honest["unconfirmed"]) == ("spot-checked", [])
    meddle(liar := stage_of(here, donors), lambda count, values: negated(values) if count > 3 else values)
    if output == "json":
        assert potluck_json(*words)["logits_sha256"] == honest["logits_sha256"]
    elif output == "terminal":
        monkeypatch.setattr("app.cli.chat._is_terminal", lambda: True)
        right, done = potluck(origin.home, *words[1:], "--split", "local").stdout, potluck(*words)
        assert done.stdout.endswith("\n" + right) and "goes on from its last right token" in done.stderr
    else:
        done = potluck(*words)
        assert done.returncode == 1 and "cannot be trusted" in done.stderr.splitlines()[-1]
    assert list(potluck_json(here.home, "status")["faulty"]) == [liar.key]


def test_a_late_finding_names_the_earlier_replies(here, origin, donors, monkeypatch):
    def messages():
        yield from ("One", "Two")
        ban_liars(here.network.view, [here.network.view.peer(stage_of(here, donors).key)])
        yield from ("Three", "Four")

    monkeypatch.setattr("app.cli.standard_input.messages", messages)
    done = potluck(here.home, "chat", origin.root, *GREEDY, POTLUCK_VERIFY=0)
    assert [line[:7] for line in done.stderr.splitlines() if "may be wrong" in line] == ["Reply 1", "Reply 2"]


def test_checked_only_refuses_a_lone_donor(here, origin, donors):
    here.call(commands.Block(donors[0].key))
    words = here.home, "chat", origin.root, "--prompt", "Hello", *GREEDY, "--checked-only"
    assert "could not be checked" in failure(*words)
