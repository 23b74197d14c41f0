"""Starts the child that drives a graphics card, asks it things, and tells how it ended."""

import ctypes
import enum
import mmap
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from ctypes import c_float, c_int32, c_int64, c_uint8, c_uint64, c_void_p
from typing import IO, Any

import msgspec

from app.engine.formats import GROUP
from app.engine.gpu import mailbox
from app.engine.gpu.mailbox import CMailboxEnd, ExitStatus
from app.engine.kernels.buffers import BLOCK_BYTES, Bytes, address_of
from app.engine.kernels.library import library

SAMPLE_TILES = 16
HUNG_AFTER_S = 60  # for one request; a software device on a busy PC can take a good part of that
_LOOK_EVERY_S = 0.5
_MFD_CLOEXEC = 1
# Somebody else has ended it, such as the user or a system that is short of RAM. Windows has no such signals.
_SENT_SIGNALS = {-getattr(signal, name, 0) for name in ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")}

Fetch = ctypes.CFUNCTYPE(c_void_p, c_int64)


class CSample(ctypes.Structure):
    _fields_ = (
        ("tensor", c_int64),
        *((name, c_int32) for name in ("first_tile", "tiles")),
        ("results", c_float * (SAMPLE_TILES * GROUP)),
        ("inputs", c_uint8 * (2048 * BLOCK_BYTES)),
    )


class CGpu(ctypes.Structure):
    """As in c/gpu.h."""

    _fields_ = (
        ("end", CMailboxEnd),
        ("fetch", Fetch),
        ("is_awaited", c_int32),
        *((name, c_int64) for name in ("requests", "bytes_sent", "bytes_received")),
        ("random", c_uint64),
        *((name, c_int32) for name in ("sample_every", "until_sample", "samples_made", "samples_taken")),
        ("samples", CSample * 16),
    )


class Ending(enum.Enum):
    CLOSED = enum.auto()  # it is no longer needed
    YIELDED = enum.auto()  # another program needs the memory
    NO_MEMORY = enum.auto()
    LOST = enum.auto()
    CRASHED = enum.auto()  # or hung
    WRONG = enum.auto()


class GpuEndedError(Exception):
    pass


def _shared_file() -> IO[bytes]:
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    # It never goes to a disk. A Python built for an old glibc, as the installer's is, lacks it in `os`.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"potluck gpu", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return os.fdopen(descriptor, "r+b")


def _close(child: subprocess.Popen[bytes]) -> None:
    with child:  # which closes its pipes and waits for it
        child.kill()


class GpuProcess:
    """For any thread. The pipes and the mailbox last as long as this object, since C may be using them."""

    def __init__(self, command: Sequence[str], log: IO[bytes] | None = None) -> None:
        """The child gets the mailbox's name as a last argument, and prints to `log`."""
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        if sys.platform == "win32":
            name = f"potluck-gpu-{secrets.token_hex(16)}"
            self._memory = mmap.mmap(-1, mailbox.MAILBOX_BYTES, name)
            child = subprocess.Popen([*command, name], **pipes, creationflags=subprocess.CREATE_NO_WINDOW)
        else:
            with _shared_file() as file:
                file.truncate(mailbox.MAILBOX_BYTES)
                self._memory = mmap.mmap(shared := file.fileno(), mailbox.MAILBOX_BYTES)
                # In a session of its own, so that Ctrl-C stops a reply and not this.
                child = subprocess.Popen(
                    [*command, str(shared)], **pipes, pass_fds=[shared], start_new_session=True
                )
        assert child.stdin and child.stdout
        self._child, self._lock = child, threading.Lock()
        self._ending: Ending | None = None
        box = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        end = CMailboxEnd.of(box, child.stdout.fileno(), child.stdin.fileno())
        self.struct = CGpu(end, random=secrets.randbits(64) | 1)
        self.address = ctypes.addressof(self.struct)
        weakref.finalize(self, _close, child).atexit = False  # at exit, the child sees its pipe close
        threading.Thread(target=self._watch, name="gpu watchdog", daemon=True).start()

    def ask(self, request: mailbox.Request, returns: Any = None, data: Bytes | None = None) -> Any:
        message = ctypes.create_string_buffer(mailbox.framed(request), mailbox.MESSAGE_BYTES)
        sent = (None, 0) if data is None else (address_of(data), data.nbytes)
        if sent[1] > mailbox.BLOCKS_BYTES:
            raise ValueError("the bytes do not fit the mailbox")
        if not library().potluck_ask_gpu(self.address, message, len(message), *sent):
            raise GpuEndedError
        return msgspec.msgpack.decode(mailbox.unframed(memoryview(message).cast("B")), type=returns)

    def stop(self, why: Ending) -> None:
        """The system frees what the child had on the device. A wrong result outweighs any other ending."""
        with self._lock:
            if why is Ending.WRONG or (not self._ending and not self.struct.end.is_abandoned):
                self._ending, self.struct.end.is_abandoned = why, True
                self._child.kill()

    @property
    def ending(self) -> Ending | None:
        """None while it runs."""
        with self._lock:
            if not self._ending and (self.struct.end.is_abandoned or self._child.poll() is not None):
                status, self.struct.end.is_abandoned = self._child.wait(), True
                is_lost = status in (ExitStatus.DEVICE_LOST, ExitStatus.NO_LOADER) or status in _SENT_SIGNALS
                usual = Ending.LOST if is_lost else Ending.CRASHED
                self._ending = Ending.NO_MEMORY if status == ExitStatus.NO_MEMORY else usual
            return self._ending

    def _watch(self) -> None:
        """It counts its own waits, and not the time, which goes on while the PC sleeps."""
        request, waited_s = 0, 0.0
        while not self.ending:
            time.sleep(_LOOK_EVERY_S)
            is_stuck = self.struct.is_awaited and self.struct.requests == request
            request, waited_s = self.struct.requests, waited_s + _LOOK_EVERY_S if is_stuck else 0.0
            if waited_s >= HUNG_AFTER_S:
                self.stop(Ending.CRASHED)
        self._child.wait()
