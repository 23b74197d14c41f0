"""The node's side of the control socket: one command on each connection."""

import contextlib
import functools
import logging
import operator
import os
import secrets
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError, connection
from pathlib import Path
from typing import Any

import msgspec

from app.config.settings import Profile
from app.control import commands
from app.control.commands import (
    CONTROL_REVISION,
    MAX_MESSAGE_BYTES,
    Caller,
    Command,
    ControlEndpoint,
    Done,
    Event,
    Failed,
)
from app.errors import ConsentError, InputError, PotluckError, explain
from app.files import write_record
from app.jobs import Job
from app.messages.codec import to_builtins
from app.messages.config import ConfigCode
from app.messages.node import NodeCode

Handler = Callable[[Any, Job, Callable[[Event], None]], Any]
_MAX_SOCKET_PATH = 100  # bytes; systems allow 104 or 108
_COMMANDS = msgspec.msgpack.Decoder(functools.reduce(operator.or_, Command.__subclasses__()))
log = logging.getLogger(__name__)


def _reads_codes(request: bytes) -> bool:
    """A client of release 0.1 takes messages only as English text."""
    try:
        return msgspec.msgpack.decode(request, type=Caller).revision >= 1
    except msgspec.DecodeError:
        return False


class ControlServer:
    """A Unix socket or a named pipe. A client must also know the secret, and nothing is ever pickled."""

    def __init__(self, profile: Profile, handle: Handler) -> None:
        self._handle, self._contact_file = handle, profile.contact_file
        self._temporary: Path | None = None
        self._contact = ControlEndpoint(
            self._choose_address(profile), secrets.token_bytes(32), revision=CONTROL_REVISION
        )
        self._listener = connection.Listener(self._contact.address, backlog=32)
        if sys.platform != "win32":
            Path(self._contact.address).chmod(0o600)
        self._jobs: dict[Job, Command[Any]] = {}
        self._idle = threading.Condition()
        self._closed = False
        write_record(self._contact_file, self._contact)
        threading.Thread(target=self._accept, name="control", daemon=True).start()

    def _choose_address(self, profile: Profile) -> str:
        if sys.platform == "win32":
            return rf"\\.\pipe\potluck-{secrets.token_hex(16)}"
        path = profile.data / "node.sock"
        # The contact file holds the address as JSON, which cannot carry a name that is not Unicode.
        if len(os.fsencode(path)) > _MAX_SOCKET_PATH or not str(path).isprintable():
            self._temporary = Path(tempfile.mkdtemp(prefix="potluck-"))
            path = self._temporary / "node.sock"
        path.unlink(missing_ok=True)
        return str(path)

    def finish_work(self) -> None:
        """Waits for the commands of other clients."""
        with self._idle:
            while any(
                not isinstance(c, commands.Watch) and not job.cancelled for job, c in self._jobs.items()
            ):
                self._idle.wait(0.1)

    def close(self) -> None:
        with self._idle:
            self._closed = True
            self._contact_file.unlink(missing_ok=True)
            for job in self._jobs:
                job.cancel()
            self._idle.wait_for(lambda: not self._jobs, 5)
        with contextlib.suppress(OSError):
            connection.Client(self._contact.address).close()  # wakes the thread that accepts
        self._listener.close()
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)

    def _accept(self) -> None:
        while not self._closed:
            with contextlib.suppress(OSError):
                client = self._listener.accept()
                threading.Thread(
                    target=self._serve_client, args=(client,), name="client", daemon=True
                ).start()

    def _serve_client(self, client: Any) -> None:
        """The command is cancelled when the client sends anything more, or disconnects."""
        sending = threading.Lock()

        def send(message: Event | Done | Failed) -> None:
            with sending:
                try:
                    client.send_bytes(msgspec.msgpack.encode(message, enc_hook=encode_message))
                except OSError:
                    job.cancel()
                except UnicodeEncodeError as error:  # only the names of files can be such text
                    raise PotluckError(ConfigCode.NAME_NOT_UNICODE(path=error.object)) from None

        job = Job(send)
        with client, contextlib.suppress(OSError, EOFError, AuthenticationError, AssertionError):
            connection.deliver_challenge(client, self._contact.secret)
            connection.answer_challenge(client, self._contact.secret)
            request = client.recv_bytes(MAX_MESSAGE_BYTES)
            encode_message = to_builtins if _reads_codes(request) else str
            worker = threading.Thread(
                target=self._run, args=(request, job, send), name="command", daemon=True
            )
            worker.start()
            try:
                client.recv_bytes(1)
            finally:
                job.cancel()
                worker.join()

    def _run(self, request: bytes, job: Job, send: Callable[[Event | Done | Failed], None]) -> None:
        try:
            try:
                command = _COMMANDS.decode(request)
            except msgspec.MsgspecError as error:
                raise PotluckError(NodeCode.WRONG_OPTION(reason=error)) from None
            with self._idle:
                if self._closed:
                    raise PotluckError(NodeCode.QUITTING())
                self._jobs[job] = command
            send(Done(self._handle(command, job, send)))
        except Exception as error:
            if not isinstance(error, PotluckError | OSError | MemoryError):
                log.exception("a command failed")
            code = error.code if isinstance(error, InputError) else ""
            send(Failed(explain(error), isinstance(error, ConsentError), code))
        finally:
            with self._idle:
                self._jobs.pop(job, None)
                self._idle.notify_all()
