"""How this machine introduces itself to peers."""

import socket
from pathlib import Path

from app.config.keys import read_or_create_key
from app.config.settings import IDENTITY_FILE
from app.engine import self_test
from app.engine.kernels.operations import chosen_kernel_set
from app.engine.operation_sets import cached_digest, set_digests
from app.messages.message import printable
from app.net.transport.handshake import Build, Identity
from app.schema.requests import strict_builds
from app.swarm.peers.capabilities import Capability


def this_build() -> Build:
    kernel_set = chosen_kernel_set()
    return Build(
        self_test.ARITHMETIC_VERSION,
        cached_digest(self_test.known_answer, kernel_set),
        self_test.source_hash(),
        kernel_set,
        self_test.compiler(),
        set_digests(kernel_set),
    )


def this_identity(folder: Path) -> Identity:
    name = printable(socket.gethostname())[:64]
    key = read_or_create_key(folder / IDENTITY_FILE)
    return Identity(key, name, this_build(), strict_builds(), capabilities=tuple(Capability))
