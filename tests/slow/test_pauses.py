"""The only holder's packets vanish for a while, as when Wi-Fi drops."""

import signal
import threading

import pytest

from app.config.settings import Profile
from app.control import client, commands
from app.messages.client import ClientCode
from app.schema.requests import RunOptions, Sampling
from tests.support.nodes import Heard, eventually
from tests.support.processes import potluck_json

TOKENS = 4000  # so many that the reply is still being written when a busy machine has cut the link


@pytest.mark.parametrize(
    ("split", "seconds"), [("layers", 7), ("experts", 7), ("layers", 40), ("experts", 40)]
)
def test_the_reply_pauses_and_goes_on_unchanged(lab, talker, tmp_path, split, seconds):
    def ask(name, command, hear=lambda event: None):
        return client.call(Profile(tmp_path / name, tmp_path / name), command, hear)

    def hear(event):
        heard(event)
        if len(heard) == 20:
            # Cutting a link can take a busy machine longer than the rest of the reply.
            donor.process.send_signal(signal.SIGSTOP)
            lab.connect(host, False)
            donor.process.send_signal(signal.SIGCONT)
            threading.Timer(seconds, lab.connect, (host, True)).start()

    root, host, heard = potluck_json(tmp_path / "donor", "add", talker)["root"], lab.host(), Heard()
    donor = lab.enter_context(host.serve(tmp_path / "donor", "--model", root, "--ram", "100MB"))
    lab.enter_context(
        lab.host().serve(tmp_path / "chatter", "--ram", 0, "--disk", 0, "--peer", donor.address)
    )
    eventually(lambda: ask("chatter", commands.GetStatus()).peers)
    expected, reply = (
        ask(name, commands.Chat(root, "Once", Sampling(seed=1), TOKENS, options), *listener)
        for name, options, listener in (
            ("donor", RunOptions("local"), ()),
            ("chatter", RunOptions(split, 0, True, verify_percent=0, draft="off"), (hear,)),
        )
    )
    assert (reply.logits_sha256, heard.text) == (expected.logits_sha256, expected.text)
    assert seconds <= reply.longest_pause_s < seconds + 20
    assert heard.notices == [ClientCode.WAITING_FOR_DONOR]
