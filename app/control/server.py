"""The node's side of the control socket: one command on each connection."""

import contextlib
import functools
import logging
import operator
import sys
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError, connection
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from app.config.settings import Profile
from app.control import commands
from app.control.commands import (
    MAX_MESSAGE_BYTES,
    Caller,
    Command,
    ControlEndpoint,
    Done,
    Event,
    Failed,
)
from app.control.endpoint import new_endpoint, unwritten_endpoint
from app.errors import ConsentError, InputError, PotluckError, explain
from app.files import is_disk_full, naming, retry_if_denied, write_record
from app.jobs import Job
from app.messages.codec import to_builtins
from app.messages.config import ConfigCode
from app.messages.node import NodeCode

Handler = Callable[[Any, Job, Callable[[Event], None]], Any]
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

    def __init__(self, profile: Profile, handle: Handler, is_resident: bool = True) -> None:
        self._handle, self._contact_file = handle, profile.contact_file
        self._jobs: dict[Job, Command[Any]] = {}
        self._idle = threading.Condition()
        self._closed = self._is_refusing = False
        self._contact_file.unlink(missing_ok=True)  # of a node that has crashed
        self._listen(replace(new_endpoint(profile), resident=is_resident))
        try:
            write_record(self._contact_file, self._contact)
        except OSError as error:
            self._listener.close()
            if not is_disk_full(error):
                raise
            self._listen(unwritten_endpoint(profile))
        self._acceptor = threading.Thread(target=self._accept, name="control", daemon=True)
        self._acceptor.start()

    def _listen(self, contact: ControlEndpoint) -> None:
        self._contact = contact
        if sys.platform == "win32":
            self._listener = connection.Listener(contact.address, backlog=32)
            return
        (path := Path(contact.address)).unlink(missing_ok=True)
        with naming(path):
            self._listener = connection.Listener(contact.address, backlog=32)
        path.chmod(0o600)

    def finish_work(self) -> None:
        """Waits for the commands of other clients, and then takes no more."""
        with self._idle:
            while any(
                not isinstance(c, commands.Watch) and not job.cancelled for job, c in self._jobs.items()
            ):
                self._idle.wait(0.1)
            self._is_refusing = True

    def close(self) -> None:
        with self._idle:
            self._closed = self._is_refusing = True
            retry_if_denied(lambda: self._contact_file.unlink(missing_ok=True))
            for job in self._jobs:
                job.cancel()
            self._idle.wait_for(lambda: not self._jobs, 5)
        # If a client has woken it first, Windows makes another connection wait 20 s for a free pipe.
        (waker := threading.Thread(target=self._wake_acceptor, name="control waker", daemon=True)).start()
        while waker.is_alive() and self._acceptor.is_alive():
            waker.join(0.01)
        self._listener.close()

    def _wake_acceptor(self) -> None:
        with contextlib.suppress(OSError):
            connection.Client(self._contact.address).close()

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
                if self._is_refusing:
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
