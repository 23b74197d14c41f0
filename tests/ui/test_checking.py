"""What the window says of checks, of a lie that is found at once or late, and of a pause."""

import pytest

from app.control import commands
from app.swarm.client.disputes import ban_liars
from tests.support.layer_split import meddle, negated
from tests.support.nodes import PackedOnce
from tests.ui.driving import buttons, dialog, finished, press, saved, say, see, set_options, until, words


@pytest.fixture
def donor(window, pc, nodes, talker, tmp_path, monkeypatch):
    """Starts one that runs every layer."""
    monkeypatch.setattr("app.swarm.plan.cost_model.CALL_S", 1)  # so that the split is by layer
    model = PackedOnce(tmp_path / "packed", talker)

    def start(name):
        node = nodes(name, owning=model).serve(ram=10**9)
        pc.call(commands.Trust(node.node.registry.publisher(), ""))
        pc.meet(node)
        until(
            lambda: any(
                it.key == node.key and any(it.experts.values())
                for it in window.node_client.overview.status.peers
            )
        )
        return node

    return start


def first_reply(window):
    see(window.chat, "split by layer")
    set_options(window, Tokens_in_a_reply=40, Temperature=0)
    say(window, "Hello")
    press(dialog(window), "Use other PCs")
    return finished(window)


def test_a_lie_is_taken_back_in_front_of_the_user(window, pc, donor):
    donors = donor("a"), donor("b")
    honest = first_reply(window)
    see(window.chat, "checked in full by a second PC")
    (stage,) = (it for it in donors if it.key == pc.status().plan.stages[0].key)
    meddle(stage, lambda count, values: negated(values) if count > 1 else values)
    press(window.chat, "Regenerate")
    see(window.chat, "gave a wrong result and is now blocked. The reply goes on without it.")
    assert finished(window).text == honest.text
    until(lambda: window.node_client.overview.status.faulty)
    (versions,) = [entries[-1].versions for entries in saved(window).values()]
    assert [it.outcome.checked != "suspect" for it in versions] == [True, True]
    assert "may be wrong" not in words(window.chat)


def test_a_late_finding_marks_saved_replies_and_offers_to_write_them_again(window, pc, donor):
    liar = donor("a")
    see(window.chat, "their work cannot be checked")
    first_reply(window)
    say(window, "Go on")
    until(lambda: len(window.chat.entries) == 4 and not window.chat.pending)
    window.chat.open(None)
    donor("b")
    ban_liars(pc.network.view, [pc.network.view.peer(liar.key)])
    see(window.chat, "Chats to look through: 1.")
    pc.call(commands.Block(liar.key, blocked=False))  # which takes no mark away
    assert [it.outcome.checked for it in saved(window)["Hello"][1::2]] == ["suspect"] * 2

    press(window.chat, "Show the next")
    see(window.chat, "has since given a wrong result")
    assert "Chats to look through" not in words(window.chat)
    window.chat.transcript.views[1].action.click()
    until(lambda: len(window.chat.entries) == 2 and not window.chat.pending)
    assert window.chat.entries[1].outcome.checked != "suspect" and len(saved(window)) == 2
    assert not buttons(window.chat, "Write again")


def test_the_window_says_for_whom_a_reply_waits(window, donor):
    only = donor("a")
    first_reply(window)
    meddle(only, lambda count, values: (count == 2 and only.network.mesh.close()) or values)
    press(window.chat, "Regenerate")
    see(window.chat, f"Waiting for {only.network.mesh.identity.name} to come back")
    press(window.chat, "Stop")
    assert finished(window).outcome.finish == "cancelled" and "Waiting" not in words(window.chat)


def test_the_owner_can_keep_to_what_can_be_checked(window, donor):
    donor("a")
    see(window.chat, "split by layer")
    press(window, "Settings")
    press(window, "Use other PCs only for work that a second PC can check")
    press(window, "Chat")
    until(lambda: "split by layer" not in words(window.chat))
