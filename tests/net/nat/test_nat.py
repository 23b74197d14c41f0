"""Port mapping, STUN, and what follows from them. tests/slow/test_internet.py has the real routers."""

import contextlib
import dataclasses
import http.server
import re
import socket
import threading
from typing import get_args

import pytest
from aioice import stun as stun_messages

from app.events import EventBus
from app.net.nat import portmap, stun
from app.net.nat.classify import NatFacts, assess
from app.net.nat.gateways import GatewayError, Upnp
from app.net.nat.portmap import PortMapper, RouterReport
from app.net.nat.stun import Reflection
from app.net.transport.address import Address
from app.schema import reachability
from tests.support.nodes import eventually

OUTSIDE, HOME = "45.1.0.2", "192.168.1.2"
SERVICE = "urn:schemas-upnp-org:service:WANIPConnection:1"
DESCRIPTION = (
    f"<root><device><serviceList><service><serviceType>{SERVICE}</serviceType>"
    "<controlURL>/control</controlURL></service></serviceList></device></root>"
)


class OldRouter(http.server.ThreadingHTTPServer):
    """Does what miniupnpd cannot be made to: refuses leases, hands over taken ports, and hangs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Soap)
        self.table, self.additions, self.is_permanent_only = {}, 0, False
        self.answers = threading.Event()
        self.answers.set()

    def act(self, action, fields):
        """The fields of the answer, or an error's number."""
        port = int(fields.get("NewExternalPort", 0))
        if action == "AddPortMapping":
            if self.is_permanent_only and fields["NewLeaseDuration"] != "0":
                return 725
            self.table[port] = fields
            self.additions += 1
        elif action == "DeletePortMapping":
            del self.table[port]
        elif action == "GetSpecificPortMappingEntry":
            return self.table.get(port, 714)
        return {"NewExternalIPAddress": OUTSIDE, "NewConnectionStatus": "Connected", "NewUptime": "1"}


class Soap(http.server.BaseHTTPRequestHandler):
    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.reply(200, DESCRIPTION)

    def do_POST(self):
        fields = dict(
            re.findall(r"<(New\w+)>([^<]*)<", self.rfile.read(int(self.headers["Content-Length"])).decode())
        )
        self.server.answers.wait()
        result = self.server.act(self.headers["SOAPAction"].strip('"').rpartition("#")[2], fields)
        status, result = (500, {"errorCode": result}) if isinstance(result, int) else (200, result)
        self.reply(status, "<Body>" + "".join(f"<{k}>{v}</{k}>" for k, v in result.items()) + "</Body>")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def router(stack, monkeypatch):
    server = stack.enter_context(OldRouter())
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    stack.callback(server.shutdown)
    stack.callback(server.answers.set)

    def find(kind, host, label):
        if kind != "upnp":
            raise GatewayError("no answer")
        return Upnp(host, label, f"http://127.0.0.1:{server.server_port}/")

    monkeypatch.setattr(portmap, "find_gateway", find)
    return server


@pytest.fixture
def mapped(stack, router, tmp_path):
    def start():
        mapper = stack.enter_context(
            contextlib.closing(PortMapper(tmp_path / "mapping.json", "Potluck test", EventBus()))
        )
        mapper.set_target("127.0.0.1", 4000)
        eventually(lambda: mapper.report)
        return mapper

    return start


@pytest.mark.parametrize("is_permanent_only", [False, True])
def test_a_mapping_is_renewed_and_then_removed(router, mapped, monkeypatch, tmp_path, is_permanent_only):
    monkeypatch.setattr(portmap, "LEASE_S", 1)
    monkeypatch.setattr(portmap, "LOOK_EVERY_S", 0.05)
    router.is_permanent_only = is_permanent_only
    mapper, written = mapped(), (tmp_path / "mapping.json").stat().st_mtime_ns
    eventually(lambda: router.additions >= 2)
    assert [(port, entry["NewLeaseDuration"]) for port, entry in router.table.items()] == [
        (4000, "0" if is_permanent_only else "1")
    ]
    assert (tmp_path / "mapping.json").stat().st_mtime_ns == written
    mapper.close()
    eventually(lambda: not router.table and not (tmp_path / "mapping.json").exists())


def test_another_programs_port_is_left_alone(router, mapped):
    theirs = {"NewInternalClient": "127.0.0.9", "NewInternalPort": "1", "NewPortMappingDescription": "a game"}
    router.table[4000] = theirs
    mapper = mapped()
    assert set(router.table) == {4000, mapper.report.outside_port} and mapper.report.outside_port != 4000
    mapper.close()
    eventually(lambda: router.table == {4000: theirs})


def test_a_router_that_hangs_does_not_hold_up_quitting(router, mapped, tmp_path):
    mapper = mapped()
    router.answers.clear()
    mapper.close()
    assert router.table and (tmp_path / "mapping.json").exists()
    router.answers.set()
    eventually(lambda: not router.table)


@pytest.fixture
def reflector(stack):
    """A STUN server that first sends junk, and then says what `seen(port)` gives."""

    def start(seen):
        udp = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))

        def answer():
            request, sender = udp.recvfrom(100)
            message = stun_messages.parse_message(request)
            message.message_class = stun_messages.Class.RESPONSE
            message.attributes["XOR-MAPPED-ADDRESS"] = seen(sender[1])
            for data in (b"junk", request, bytes(message)[:-1], bytes(message)):
                udp.sendto(data, sender)

        threading.Thread(target=answer, daemon=True).start()
        return Address(*udp.getsockname())

    return start


@pytest.mark.parametrize(
    ("ports", "found"),
    [
        ([None, None], ("cone", True)),
        ([7, 7], ("cone", False)),
        ([7, 8], ("symmetric", False)),
        ([None], ("cone", True)),
        ([7], ("unknown", False)),
    ],
)
def test_the_kind_of_nat(reflector, ports, found):
    servers = [reflector(lambda own, port=port: (OUTSIDE, port or own)) for port in ports]
    assert stun.reflect("127.0.0.1", servers) == Reflection(OUTSIDE, *found)


def test_a_stun_server_cannot_name_a_private_address(reflector, monkeypatch):
    monkeypatch.setattr(stun, "_WAITS_S", (0.2,))
    assert stun.reflect("127.0.0.1", [reflector(lambda port: (HOME, port))]) is None


AT_HOME = NatFacts(4000, HOME, None, True, Reflection(OUTSIDE, "cone", True), None, RouterReport())
MAPPED = RouterReport("upnp", OUTSIDE, 5000)


@pytest.mark.parametrize(
    ("changes", "state", "obstacles", "addresses"),
    [
        ({"ipv4": None, "reflection": None}, "offline", [], []),
        ({"router": None}, "checking", [], []),
        ({"ipv4": OUTSIDE}, "public", [], [f"{OUTSIDE}:4000"]),
        ({"ipv4": OUTSIDE, "verdicts": {(OUTSIDE, 4000): False}}, "shielded", ["firewall"], []),
        ({}, "shielded", ["no_mapping"], []),
        ({"verdicts": {(OUTSIDE, 4000): True}}, "forwarded", [], [f"{OUTSIDE}:4000"]),
        ({"router": MAPPED}, "mapped", [], [f"{OUTSIDE}:5000"]),
        ({"router": MAPPED, "reflection": None}, "mapped", ["no_stun"], [f"{OUTSIDE}:5000"]),
        ({"router": RouterReport("upnp", OUTSIDE)}, "shielded", ["mapping_refused"], []),
        ({"router": RouterReport("upnp", "10.0.0.2", 5000)}, "shielded", ["double_nat"], []),
        ({"router": RouterReport("nat-pmp", "100.72.0.2", 5000)}, "shielded", ["carrier_nat"], []),
        ({"ipv4": "100.72.0.2"}, "shielded", ["carrier_nat"], []),
        ({"ipv6": "2a0f::2"}, "shielded", ["no_mapping"], ["[2a0f::2]:4000"]),
        ({"ipv6": "2a0f::2", "verdicts": {("2a0f::2", 4000): True}}, "public", [], ["[2a0f::2]:4000"]),
    ],
)
def test_what_the_facts_mean(changes, state, obstacles, addresses):
    found = assess(dataclasses.replace(AT_HOME, **changes), has_relay=False)
    assert (found.state, found.obstacles, found.addresses) == (state, obstacles, addresses)


@pytest.mark.parametrize(
    ("codes", "sentences"),
    [
        (reachability.State, reachability.STATES),
        (reachability.Obstacle, reachability.OBSTACLES),
        (reachability.Way, reachability.WAYS),
    ],
)
def test_every_code_has_its_sentence(codes, sentences):
    assert tuple(sentences) == get_args(codes)
