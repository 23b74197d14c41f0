"""An invite is found in whatever people paste."""

import base64
import hashlib
import textwrap
import time

import pytest

from app.control import commands
from app.errors import PotluckError
from app.messages.net import NetCode
from app.net.mesh.invite import Invite
from app.net.transport.address import Address
from tests.support.in_process import potluck_json

ADDRESSES = Address("45.1.0.2", 41527), Address("192.168.1.20", 4000)
INVITE = Invite(bytes(range(16)), "ab" * 16, "cd" * 32, ADDRESSES)
LINK = INVITE.link()


def wrapped(link, separator):
    return separator.join(textwrap.wrap(link, 11))


PASTED = {
    "in a sentence": lambda link: f"Hi! Use {link} to join us tonight, and bring a laptop",
    "after a sentence that names the command": lambda link: f"Just run potluck join {link} and that is all",
    "in Korean": lambda link: f"초대장은{link}입니다",
    **{f"before {mark}": lambda link, mark=mark: f"Here: {link}{mark} See you" for mark in ",!?.;…。"},
    **{
        f"in {pair}": lambda link, pair=pair: pair[0] + link + pair[1]
        for pair in ("()", "[]", "{}", "<>", '""', "''", "“”", "«»", "「」", "``", "**", "__")
    },
    "as Markdown": lambda link: f"[{link[:40]}…]({link})",
    "as HTML": lambda link: f'<a href="{link}">{link}</a>',
    "wrapped": lambda link: wrapped(link, "\r\n") + "\r\nthanks",
    "quoted in a mail": lambda link: "Kim wrote:\n> " + wrapped(link, "\n> ") + "\n> bye",
    "with invisible breaks": lambda link: "\ufeff" + wrapped(link, "\u200b\u00ad"),
    "in capitals": str.upper,
    "with a slash from a browser": lambda link: link + "/",
    "run into the next word": lambda link: link + "thanks a lot for coming along",
    "the code alone": lambda link: link.rpartition("/")[2],
    "the code in a sentence": lambda link: f"the code is {link.rpartition('/')[2]} so use it",
    "at the end of a long mail": lambda link: "Dear all, we meet again after a while. " * 200 + link,
}


@pytest.mark.parametrize("form", PASTED)
def test_an_invite_is_found(form):
    for count in range(3):
        invite = Invite(INVITE.secret, INVITE.founder, INVITE.publisher, ADDRESSES[:count])
        assert Invite.parse(PASTED[form](invite.link())) == invite


def newer_link():
    body = b"\2" + bytes(range(90))
    return "potluck://join/" + base64.b32encode(body + hashlib.sha256(body).digest()[:2]).decode().rstrip("=")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", NetCode.BROKEN_INVITE),
        ("see you tonight", NetCode.BROKEN_INVITE),
        (f"Use {LINK[:-3]} to join", NetCode.BROKEN_INVITE),
        (LINK[:60] + LINK[61:], NetCode.BROKEN_INVITE),
        (f"Use ({newer_link()}) to join", NetCode.NEWER_INVITE),
        (f"{LINK} or {Invite(bytes(16), 'ab' * 16, 'cd' * 32, ()).link()}", NetCode.SEVERAL_INVITES),
    ],
)
def test_what_is_not_one_whole_invite(text, code):
    with pytest.raises(PotluckError) as raised:
        Invite.parse(text)
    assert raised.value.message.code is code


def test_a_huge_text_is_refused_quickly():
    started = time.process_time()
    with pytest.raises(PotluckError):
        Invite.parse("ae " * 3_000_000)
    assert time.process_time() - started < 1


def test_the_command_joins_with_a_sentence_in_several_arguments(nodes, tmp_path):
    founder = nodes("founder")
    link = founder.call(commands.MakeInvite()).invite
    potluck_json(tmp_path / "friend", "join", *f"Come and join ({link}), will you?".split())
    assert [peer.key for peer in nodes("friend").status().peers] == [founder.key]
