"""Every parser of a peer's bytes, for property tests and for the fuzzer.

python -m tests.support.parsers -runs=100000    (needs atheris)
"""

import contextlib
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["app"]) if __name__ == "__main__" else contextlib.nullcontext():
    import msgspec
    from nacl.signing import SigningKey

    from app.engine.families import granitemoe
    from app.engine.formats import FORMATS
    from app.engine.pack import Pack, describe, tensor_path
    from app.engine.precision import choose_format
    from app.errors import PotluckError
    from app.net.mesh import signal_messages
    from app.net.mesh.invite import Invite
    from app.net.nat import stun
    from app.net.transport.address import Address
    from app.net.transport.frames import FrameReader, as_record
    from app.net.transport.handshake import Build, Identity, read_hello
    from app.net.transport.noise import Cipher, Handshake
    from app.store.claims import Claim
    from app.store.manifest import Manifest
    from app.swarm.masks import from_bitmap
    from app.swarm.peers import protocol
    from tests.support.checkpoints import COMMON, GRANITE

ROOT, KEY = "ab" * 32, SigningKey(bytes(32))
IDENTITY = Identity(KEY, "pc", Build(1, "a", "b", "c", "d"))
CLAIM = Claim.sign("name", ROOT, KEY, 1_800_000_000_000)
FAR = Address("45.1.0.2", 41527)
CONTACT = signal_messages.Contact(
    ROOT, FAR, (FAR,), punch_address=FAR, helpers=(signal_messages.Helper(ROOT, FAR),), tags=b"abcd"
)
CONFIG = granitemoe.Config.from_checkpoint(
    COMMON | GRANITE | {"num_hidden_layers": 1, "num_local_experts": 3}
)
SPECS = list(CONFIG.tensors())
FORMS = {spec.name: choose_format(spec, "q4") for spec in SPECS}
SIZES = {
    tensor_path(spec.name): FORMATS[FORMS[spec.name]].bytes_for(spec.rows, spec.columns) for spec in SPECS
}


def frames(data):
    """A peer has the keys, so it can encrypt any records that it likes."""
    sender, receiver, reader = Cipher(bytes(32)), Cipher(bytes(32)), FrameReader()
    for plain in data.split(b"|"):
        reader.feed(as_record(sender.seal(plain[:60000])))
        while (message := reader.next_message(receiver, 100)) is not None:
            assert len(message) <= 100


def handshake(data):
    (noise := Handshake(True, IDENTITY.static, b"", None)).write(b"")
    reader = FrameReader()
    reader.feed(data)
    with contextlib.suppress(PotluckError):
        noise.read(reader.next_record() or b"")
    Handshake(False, IDENTITY.static, b"", None).read(data[2:])


def announcement(data):
    for holding in protocol.read_announcement(data).values():
        assert len(from_bitmap(holding.chunks, 50)) == 50
        for claim in holding.claims:
            claim.is_genuine()


def manifest(data):
    for path in Manifest(data).files:
        assert (Path("/store") / path).resolve().is_relative_to(Path("/store").resolve())


def as_text(parse):
    return lambda data: parse(data.decode(errors="replace"))


# Each with a valid input, for mutations to start from.
PARSERS = [
    (frames, b"\0\0\0\5ab|cde|\0\0\0\0"),
    (handshake, as_record(bytes(range(100)))),
    (lambda data: read_hello(data, IDENTITY.static.public), msgspec.msgpack.encode(IDENTITY.hello("link"))),
    (
        announcement,
        protocol.encode(protocol.Announcement((protocol.Holding(ROOT, "pack", 9, 9, (CLAIM,), b"\7"),))),
    ),
    (protocol.read_request, protocol.encode(protocol.RunExperts(ROOT, 1, 1, b"in", b"ex", b"ga"))),
    (
        protocol.read_request,
        protocol.encode(protocol.OpenStage(ROOT, 0, 2, bytes(16), bytes(16), True, ROOT, None)),
    ),
    (protocol.read_request, protocol.encode(protocol.StageInput(bytes(16), 0, 0, 0, 1, False, b"in"))),
    (protocol.read_stage_answer, protocol.encode(protocol.StageOutput(0, b"out", True))),
    (protocol.read_answer, protocol.encode(protocol.Refusal("no", True))),
    (manifest, Manifest.of("folder", {"a/b.bin": [(ROOT, 5)], "c": []}).data),
    (lambda data: Pack(data, SIZES), describe("granitemoe", "q4", CONFIG, FORMS)),
    (as_text(Claim.from_token), CLAIM.token().encode()),
    (as_text(Invite.parse), Invite(bytes(16), ROOT, ROOT, (Address("10.0.0.1", 1),)).link().encode()),
    (as_text(Address.parse), b"[::1]:80"),
    (signal_messages.read_contact, signal_messages.encode(CONTACT)),
    (signal_messages.read_note, signal_messages.encode(signal_messages.Neighbours((CONTACT,), (ROOT,)))),
    (
        signal_messages.read_note,
        signal_messages.encode(
            signal_messages.Signal(ROOT, ROOT, signal_messages.CallMe(bytes(16), "lane", (FAR,)))
        ),
    ),
    (
        signal_messages.read_ticket_header,
        signal_messages.encode(signal_messages.TicketHeader("relay", bytes(16))),
    ),
    (
        lambda data: stun.read_answer(data, bytes(20)),
        bytes.fromhex("0101000c2112a442") + bytes(12) + bytes.fromhex("002000080001a1470c13a440"),
    ),
]


def parse_any(data):
    """The first byte chooses the parser. Only our own errors may come out."""
    with contextlib.suppress(PotluckError):
        PARSERS[sum(data[:1]) % len(PARSERS)][0](data[1:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, (_, valid) in enumerate(PARSERS):
            Path(corpus, str(number)).write_bytes(bytes([number]) + valid)
        atheris.Setup([*sys.argv, corpus], parse_any)
        atheris.Fuzz()
