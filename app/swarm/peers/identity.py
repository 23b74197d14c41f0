"""How this machine introduces itself to peers."""

import functools
import socket
from pathlib import Path

from app.config.keys import read_or_create_key
from app.engine import self_test
from app.engine.kernels.operations import Kernels
from app.engine.operation_sets import set_digests
from app.messages.message import printable
from app.net.mesh.membership import IDENTITY_FILE
from app.net.transport.handshake import Build, Identity
from app.schema.requests import strict_builds
from app.swarm.peers.capabilities import Capability


@functools.cache
def _known_answer(kernel_set: str) -> str:
    return self_test.known_answer(Kernels(1, kernel_set))


def this_build() -> Build:
    kernels = Kernels(threads=1)
    return Build(
        self_test.ARITHMETIC_VERSION,
        _known_answer(kernels.name),
        self_test.source_hash(),
        kernels.name,
        self_test.compiler(),
        set_digests(kernels),
    )


def this_identity(folder: Path) -> Identity:
    name = printable(socket.gethostname())[:64]
    key = read_or_create_key(folder / IDENTITY_FILE)
    return Identity(key, name, this_build(), strict_builds(), capabilities=tuple(Capability))
