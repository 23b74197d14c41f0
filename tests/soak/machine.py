"""A node in a process, a network namespace and a small drive of its own, with all that can happen to it."""

import contextlib
import errno
import multiprocessing
import os
import signal
import socket
import threading
import time

import psutil

from app.config.settings import Profile
from app.control import client
from app.swarm.peers.protocol import RunExperts
from tests.support.disk_faults import rot_file
from tests.support.lab import run
from tests.support.layer_split import meddle
from tests.support.nodes import LiveNode, eventually

FORKING = multiprocessing.get_context("forkserver")
FORKING.set_forkserver_preload(["tests.soak.preload"])
ALWAYS = 1 << 30
_START_S = 120


def _drop_connections():
    for connection in psutil.Process().net_connections("tcp"):
        if connection.raddr:
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as it:
                it.shutdown(socket.SHUT_RDWR)


def _live(host, home, peers, serving, lies, told, number, ready):
    def lie(count, values):
        """No two donors lie alike, since those that collude pass any check."""
        if not lies.value:
            return values
        lies.value, told.value = lies.value - 1, told.value + 1
        at = max(len(values) - 1 - 8 * number, 0)
        return values[:at] + bytes([values[at] ^ 0x41]) + values[at + 1 :]

    signal.signal(signal.SIGUSR1, lambda *_: _drop_connections())
    with host.entered():
        node = LiveNode(home, *peers, listen=f"{host.ip}:4000")
        if serving:
            node.serve(serving[0], ram=serving[1])
            meddle(node, lie)
            if number % 2:  # the others answer expert calls in C
                node.corrupt(RunExperts, lie)
        ready.value = 1
        threading.Event().wait()


class Machine:
    def __init__(self, lab, home, number, model=None):
        self._lab, self.host, self.home, self.number = lab, lab.host(), home, number
        self.address, self._process = f"{self.host.ip}:4000", None
        self.lies, self.told = FORKING.RawValue("i"), FORKING.RawValue("i")  # still to tell, and so far
        self.rotten = set()
        home.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=96m", "soak", home)
        lab.callback(run, "umount", "-l", home)
        lab.callback(self._end)
        if model:
            model.copy_to(home)

    def call(self, command, hear=lambda event: None):
        return client.call(Profile(self.home, self.home), command, hear)

    def start(self, peers=None, serving=None):
        """Without arguments, as it was started before."""
        if peers is not None:
            self._arguments = [peer.address for peer in peers], serving
        ready = FORKING.RawValue("i")
        words = self.host, self.home, *self._arguments, self.lies, self.told, self.number, ready
        self._process = FORKING.Process(target=_live, args=words, daemon=True)
        self._process.start()
        eventually(lambda: ready.value or not self._process.is_alive(), _START_S)
        assert ready.value, f"{self.home.name} did not start again"

    def _end(self):
        if self._process:
            self._process.kill()
            self._process.join()

    def kept_chunks(self):
        return {path for path in (self.home / "store" / "kept").glob("*/*") if path.is_file()}

    def kill(self, chance, seconds):
        self._end()
        time.sleep(seconds)
        self.start()

    def freeze(self, chance, seconds):
        os.kill(self._process.pid, signal.SIGSTOP)
        time.sleep(seconds)
        os.kill(self._process.pid, signal.SIGCONT)

    def partition(self, chance, seconds):
        self._lab.connect(self.host, False)
        time.sleep(seconds)
        self._lab.connect(self.host, True)

    def drop(self, chance, seconds):
        os.kill(self._process.pid, signal.SIGUSR1)

    def full_disk(self, chance, seconds):
        with (filler := self.home / "filler").open("wb", buffering=0) as file:
            try:
                while True:
                    os.posix_fallocate(file.fileno(), file.seek(0, os.SEEK_END), _free(self.home) or 1)
            except OSError as error:
                assert error.errno == errno.ENOSPC
        time.sleep(seconds)
        filler.unlink()

    def rot(self, chance, seconds):
        chunks = sorted(path for path in (self.home / "store").glob("*/??/*") if path.stat().st_size)
        with contextlib.suppress(FileNotFoundError, IndexError):  # the node may have just dropped it
            self.rotten.add(path := chance.choice(chunks))
            rot_file(path)


def _free(folder):
    return os.statvfs(folder).f_bavail * os.statvfs(folder).f_frsize
