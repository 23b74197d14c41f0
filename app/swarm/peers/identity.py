"""How this machine introduces itself to peers."""

import socket
from pathlib import Path

from app.config.keys import lasting_key
from app.engine import self_test
from app.engine.kernels.operations import Kernels
from app.messages.message import printable
from app.net.mesh.membership import IDENTITY_FILE
from app.net.transport.handshake import Build, Identity
from app.schema.requests import strict_builds


def this_build() -> Build:
    kernels = Kernels(threads=1)
    return Build(
        self_test.ARITHMETIC_VERSION,
        self_test.known_answer(kernels),
        self_test.source_hash(),
        kernels.name,
        self_test.compiler(),
    )


def this_identity(folder: Path) -> Identity:
    name = printable(socket.gethostname())[:64]
    return Identity(lasting_key(folder / IDENTITY_FILE), name, this_build(), strict_builds())
