"""The control socket between a client and a node of different releases."""

import contextlib
from multiprocessing import connection

import msgspec
import pytest

from app.config.settings import Profile
from app.control import client, commands
from app.control.server import ControlServer
from app.errors import PotluckError
from app.files import read_record, write_record
from app.messages.config import ConfigCode
from app.messages.node import NodeCode
from tests.support.in_process import potluck


def ask_as_release_1(profile, command):
    """It sends only the command's own fields."""
    contact = read_record(profile.contact_file, commands.ControlEndpoint)
    with connection.Client(contact.address, authkey=contact.secret) as node:
        node.send_bytes(msgspec.msgpack.encode(command))
        return msgspec.msgpack.decode(node.recv_bytes())


def test_a_new_client_gets_codes_and_an_old_one_english(nodes):
    node, wrong = nodes("pc"), commands.Configure({"colour": "red"})
    with pytest.raises(PotluckError) as refusal:
        node.call(wrong)
    assert refusal.value.message == ConfigCode.UNKNOWN_SETTING(name="colour")
    assert ask_as_release_1(node.profile, wrong)["message"] == str(refusal.value)
    status = ask_as_release_1(node.profile, commands.GetStatus())["result"]
    assert (status["activity"], status["trouble"]) == ("Not contributing", "")


def test_an_older_node_is_used_and_named(nodes):
    node = nodes("pc")
    assert potluck(node.home, "set").stderr == ""
    contact = read_record(node.profile.contact_file, commands.ControlEndpoint)
    write_record(node.profile.contact_file, commands.ControlEndpoint(contact.address, contact.secret))
    done = potluck(node.home, "set")
    assert done.returncode == 0 and "older release" in done.stderr and "audience" in done.stdout


def test_an_answer_that_cannot_be_read_names_the_cause(tmp_path):
    profile = Profile(tmp_path, tmp_path)
    with (
        contextlib.closing(ControlServer(profile, lambda command, job, send: {"key": 1})),
        pytest.raises(PotluckError) as refusal,
    ):
        client.call(profile, commands.GetStatus())
    assert refusal.value.message.code is NodeCode.OTHER_RELEASE
