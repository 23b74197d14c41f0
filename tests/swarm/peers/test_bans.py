import json

import pytest

from app.errors import PotluckError
from app.events import EventBus
from app.messages.net import LinkCode, NetCode
from app.swarm.peers.bans import BanList
from tests.support.clock import FakeClock

KEY = "ab" * 32
REASON = NetCode.ABOUT_PEER(peer="pc {0}", problem=LinkCode.TOO_LONG(size=2000, limit=10))


def reopened(folder):
    return BanList(folder, EventBus()).entries[KEY]


def test_a_ban_keeps_its_code_and_its_english_on_the_disk(tmp_path):
    BanList(tmp_path, EventBus(), FakeClock(1234.0)).ban(KEY, REASON)
    stored = json.loads((tmp_path / "banned.json").read_text())["bans"][KEY]
    assert (stored["reason"], stored["since"]) == (str(REASON), 1234.0)
    assert reopened(tmp_path).message == REASON


@pytest.mark.parametrize(
    "coded",
    [
        {},
        {"coded": {"code": "NetCode.FROM_THE_FUTURE", "arguments": {}, "text": "pc lied"}},
        {"coded": {"code": "NetCode.ABOUT_PEER", "arguments": {"renamed": 1}, "text": "pc lied"}},
        {"coded": {"code": 1}},
    ],
    ids=["release 0.1", "unknown code", "other arguments", "nonsense"],
)
def test_a_ban_that_another_release_wrote_is_shown_in_its_english(tmp_path, coded):
    ban = {"reason": "pc lied", "since": 1.0, **coded}
    (tmp_path / "banned.json").write_text(json.dumps({"bans": {KEY: ban}, "format": 1}))
    assert str(reopened(tmp_path).message) == "pc lied"


def test_only_a_banned_key_can_be_pardoned(tmp_path):
    with pytest.raises(PotluckError) as raised:
        BanList(tmp_path, EventBus()).pardon(KEY)
    assert raised.value.message.code is NetCode.NOT_BLOCKED
