"""A child process for work on hostile input. It is ended when it takes too much time or memory."""

import atexit
import contextlib
import faulthandler
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import psutil

from app.errors import PotluckError, explain
from app.host.login import own_command
from app.jobs import Job
from app.messages.codec import from_builtins, to_builtins
from app.messages.message import Message

_LOOK_EVERY_S = 0.05
_IDLE_S = 120.0  # after which a pool's worker gives its memory back


@dataclass(frozen=True)
class Limits:
    """For each request. The time that counts is the CPU's, so that a busy PC refuses nothing."""

    cpu_s: float
    memory: int
    wall_s: float  # for a worker that waits, as for a drive that is gone, or whose parent has died


class WorkerEndedError(Exception):
    def __init__(self, was_over_limit: bool) -> None:
        self.was_over_limit = was_over_limit


class _Response(msgspec.Struct):
    answer: Any = None
    error: Message | None = None


class Worker:
    """For one thread. The process starts with the first request, and again after it has ended."""

    def __init__(self, kind: str, limits: Limits) -> None:
        """`kind` is one that `potluck worker` knows."""
        self._kind, self._limits = kind, limits
        self._child: subprocess.Popen[bytes] | None = None
        self._was_over_limit = False

    def ask(self, request: object, returns: Any, job: Job, extra_cpu_s: float = 0) -> Any:
        """`returns` is the answer's type."""
        self._was_over_limit = False
        self._child = child = self._child or subprocess.Popen(
            [*own_command(), "worker", self._kind],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert child.stdin and child.stdout
        answered, line = threading.Event(), b""
        watchdog = threading.Thread(
            target=self._watch, args=(answered, job, extra_cpu_s), name="watchdog", daemon=True
        )
        watchdog.start()
        try:
            with contextlib.suppress(OSError):
                child.stdin.write(msgspec.json.encode(request) + b"\n")
                child.stdin.flush()
                line = child.stdout.readline()
        finally:
            answered.set()
            watchdog.join()
        if not line.endswith(b"\n"):
            self.close()
            job.check()
            raise WorkerEndedError(self._was_over_limit)
        response = msgspec.json.decode(line, type=_Response, dec_hook=from_builtins)
        if response.error:
            raise PotluckError(response.error)
        return msgspec.convert(response.answer, returns)

    def _processes(self) -> list[psutil.Process]:
        """In a virtual environment on Windows, the child only launches the real interpreter."""
        assert self._child
        child = psutil.Process(self._child.pid)
        return [*child.children(), child] if sys.platform == "win32" else [child]

    def _watch(self, answered: threading.Event, job: Job, extra_cpu_s: float) -> None:
        def cpu_s() -> float:
            # Only the interpreter works. Under Wine, a sum would jump when the console's host appears.
            return max(sum(process.cpu_times()[:2]) for process in self._processes())

        with contextlib.suppress(psutil.Error):
            deadline = cpu_s() + self._limits.cpu_s + extra_cpu_s
            while not answered.wait(_LOOK_EVERY_S):
                memory = sum(process.memory_info().rss for process in self._processes())
                self._was_over_limit = memory > self._limits.memory or cpu_s() > deadline
                if self._was_over_limit or job.cancelled:
                    self._kill()
                    return

    def _kill(self) -> None:
        with contextlib.suppress(psutil.Error):
            for process in self._processes():
                process.kill()

    def close(self) -> None:
        if child := self._child:
            with contextlib.suppress(OSError), child:  # which closes its pipes and waits for it
                self._kill()
            self._child = None


class WorkerPool:
    """For any thread, so that one slow request does not keep the others waiting."""

    def __init__(self, kind: str, limits: Limits, size: int) -> None:
        self._kind, self._limits = kind, limits
        self._slots, self._lock = threading.Semaphore(size), threading.Lock()
        self._idle: dict[Worker, threading.Timer] = {}
        atexit.register(self.close)

    @contextlib.contextmanager
    def lend(self) -> Iterator[Worker]:
        with self._slots:
            with self._lock:
                worker, timer = (
                    self._idle.popitem() if self._idle else (Worker(self._kind, self._limits), None)
                )
            if timer:
                timer.cancel()
            try:
                yield worker
            finally:
                with self._lock:
                    self._idle[worker] = timer = threading.Timer(_IDLE_S, self._retire, [worker])
                    timer.daemon = True
                    timer.start()

    def _retire(self, worker: Worker) -> None:
        with self._lock:
            if timer := self._idle.pop(worker, None):
                timer.cancel()
                worker.close()

    def close(self) -> None:
        for worker in list(self._idle):
            self._retire(worker)


def serve(work: Callable[[Any], object], takes: type, limits: Limits) -> None:
    """The child's side: a line of JSON for each line of JSON, until its input ends."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr  # a library may print
    for line in sys.stdin.buffer:
        faulthandler.dump_traceback_later(limits.wall_s, exit=True)
        try:
            response = _Response(work(msgspec.json.decode(line, type=takes)))
        except (PotluckError, OSError, MemoryError) as error:
            response = _Response(error=explain(error))
        faulthandler.cancel_dump_traceback_later()
        answers.write(msgspec.json.encode(response, enc_hook=to_builtins) + b"\n")
        answers.flush()
