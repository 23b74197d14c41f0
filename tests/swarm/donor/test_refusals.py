"""A refusal travels as a code, and as the text that release 0.1 prints."""

import typing

import msgspec
import pytest

from app.messages.donor import PauseCode, RefusalCode, pause_reason, stepping_aside
from app.schema.results import PauseReason
from app.swarm.peers.protocol import Refusal, encode, read_answer

ON_THE_WIRE = {
    "busy": "is busy",
    "leaving": "is stepping aside, because it is on battery",
    "no_model": "does not offer that model",
    "no_chunk": "does not have that chunk",
    "no_expert": "does not run that expert",
    "no_layers": "does not run those layers",
    "expert_failed": "could not run an expert",
    "no_cache_ram": "has no RAM left for this conversation",
    "fixed_share": "does not change its share",
    "layers_unavailable": "cannot get those layers",
    "no_disk": "has too little disk for those layers",
    "no_ram": "has no RAM to spare from other chats",
}


class ReleasedRefusal(msgspec.Struct, tag=5, array_like=True):
    reason: str
    busy: bool = False


@pytest.mark.parametrize("code", [code for code in RefusalCode if code is not RefusalCode.OTHER])
def test_a_refusal_keeps_its_code_and_the_text_for_older_peers(code):
    data = encode(Refusal.of(code, busy=True, leaving="battery"))
    refusal = read_answer(data)
    assert refusal.message.code is code
    assert msgspec.msgpack.decode(data, type=ReleasedRefusal) == ReleasedRefusal(
        ON_THE_WIRE[refusal.code], True
    )


@pytest.mark.parametrize("code", [[], ["from_a_later_release", "", "more"], ["other"]])
def test_without_a_known_code_the_text_is_shown_and_cannot_drive_a_terminal(code):
    message = read_answer(encode([5, "is {busy}\x1b[2J\n", False, *code])).message
    assert message.code is RefusalCode.OTHER
    assert str(message) == "The donor refused, saying: is {busy}\ufffd[2J ."


def test_the_text_does_not_count_when_the_code_is_known():
    assert Refusal("is busy", False, "no_disk").message == RefusalCode.NO_DISK()


def test_every_reason_to_pause_has_its_own_wording_and_any_other_has_one_too():
    known = [pause_reason(reason).code for reason in typing.get_args(PauseReason) if reason]
    assert known == [code for code in PauseCode if code is not PauseCode.OTHER]
    assert str(stepping_aside("Kim", "gaming")) == "Kim is stepping aside, because its owner needs it."
