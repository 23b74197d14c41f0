"""Real nodes inside the test's process, and faults to give them."""

import contextlib
import itertools
import os
import shutil
import socket
import threading
import time
from pathlib import Path

from app.clock import SYSTEM_CLOCK
from app.config.settings import Profile
from app.control import client, commands
from app.jobs import Job, Notice
from app.node.node import Node
from app.schema.requests import RunOptions, Sampling
from app.schema.results import TakenBack
from app.store.claims import PUBLISHER_KEY
from app.swarm.peers.protocol import Data

EXPERTS = 24  # of the model `tiny`
EXPERT_BYTES = 3 * 96 * 64 * 34 // 32


def eventually(condition, seconds=20):
    """Looks often at first, and then seldom, since asking a node costs CPU."""
    deadline, pause = time.monotonic() + seconds, 0.01
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause := min(1.3 * pause, 0.1))
    return result


def folder_bytes(folder, block=1):
    """Each file takes whole blocks. Files and folders may vanish meanwhile."""
    total = 0
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                is_folder = entry.is_dir(follow_symlinks=False)
                total += (
                    folder_bytes(entry, block) if is_folder else -(-entry.stat().st_size // block) * block
                )
    return total


class LiveNode:
    def __init__(self, home, *peers, listen="127.0.0.1:0", clock=SYSTEM_CLOCK):
        self.home, self.profile = home, Profile(home, home)
        self.node, self._open = Node(self.profile, resident=True, clock=clock), True
        self.call(
            commands.Connect("off", listen=listen, peers=[str(getattr(p, "address", p)) for p in peers])
        )
        self.network, self.address = self.node.network, self.node.network.mesh.address

    @property
    def store(self):
        return self.node.registry.store

    @property
    def key(self):
        return self.network.mesh.identity.key

    def close(self):
        if self._open:
            self._open = False
            self.node.close()

    def call(self, command, hear=lambda event: None):
        return client.call(self.profile, command, hear)

    def meet(self, *peers):
        self.call(commands.Connect("off", peers=[str(peer.address) for peer in peers]))

    def add(self, folder, name=None, precision=None):
        return self.call(commands.Add(str(folder), name, precision))

    def serve(self, *models, **flags):
        self.node.serve({"cores": 1, **flags}, models, Job())
        return self

    def status(self):
        return self.call(commands.GetStatus())

    def share(self, root):
        return set(self.node.donor_service.experts_of(root))

    def chat(
        self, model, tokens=12, prompt="Hello there", hear=lambda event: None, takes_back=False, **options
    ):
        """Nothing guesses unless `draft` says so, since faults are timed by counting calls."""
        usual = {"threads": 1, "use_peers": options.get("split") == "experts", "draft": "off"}
        options = RunOptions(**usual | options)
        command = commands.Chat(
            model, prompt, Sampling(temperature=0), tokens, options, takes_back=takes_back
        )
        return self.call(command, hear)

    def corrupt(self, kind, fault):
        """Passes each honest answer to a request of that kind through `fault(count, payload)`."""
        server, counter = self.node.donor_service.server, itertools.count()
        honest = server.answer

        def answer(request):
            result = honest(request)
            if isinstance(request, kind) and isinstance(result, Data):
                return Data(fault(next(counter), result.payload))
            return result

        server.answer = answer
        self.answer_in_python()

    def answer_in_python(self):
        """Every expert call then passes the methods that a test has replaced."""
        self.node.donor_service.server.answer_directly = lambda *arguments: None


class PackedOnce:
    """A store with one model. A copy costs far less CPU than packing or fetching the model again."""

    def __init__(self, home, source, links_chunks=False):
        """Linked chunks are cheaper still, for tests that never write into one."""
        self.home, self._links_chunks = home, links_chunks
        with contextlib.closing(LiveNode(home)) as node:
            self.root = node.add(source).root

    def copy_to(self, home):
        copy_store(self.home, home, self._links_chunks)


def copy_store(source_home, home, links_chunks):
    def copy_file(source, target):
        is_chunk = Path(source).parent.parent.name == "kept"
        (os.link if is_chunk and links_chunks else shutil.copyfile)(source, target)

    shutil.copytree(source_home / "store", home / "store", copy_function=copy_file)
    shutil.copy(source_home / PUBLISHER_KEY, home)  # which signed the model's name


class Heard(list):
    """Collects a chat's events."""

    def __call__(self, event):
        self.append(event)

    @property
    def text(self):
        """As a window would show it."""
        pieces = []
        for event in self:
            if isinstance(event, TakenBack):
                del pieces[event.kept :]
            elif isinstance(event, commands.Text):
                pieces.append(event.text)
        return "".join(pieces)

    @property
    def notices(self):
        return [event.message.code for event in self if isinstance(event, Notice)]

    @property
    def was_taken_back(self):
        return any(isinstance(event, TakenBack) for event in self)


def flip_a_bit(payload):
    return bytes([payload[0] ^ 1]) + payload[1:]


class Tap:
    """Forwards one port, and records what passes."""

    def __init__(self, target):
        self.captured, self._target, self._server = [], target, socket.create_server(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._server.getsockname())
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            near, far = self._server.accept()[0], socket.create_connection(self._target)
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        self.captured.append(stream := bytearray())
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                stream += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
