"""Starts and stops the use of the graphics card, watches it, and divides its memory."""

import contextlib
import itertools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast, get_args

from app.clock import Clock
from app.engine.gpu.admission import Speed
from app.engine.gpu.mailbox import DeviceInfo
from app.engine.gpu.process import Ending, GpuEndedError
from app.engine.gpu.tensors import Gpu
from app.engine.pack import Pack
from app.errors import CancelledError, PotluckError
from app.jobs import Job
from app.messages.common import NO_MESSAGE, sentences
from app.messages.gpu import GpuCode
from app.messages.message import Message
from app.schema.gpu import GpuMode, GpuState, GpuStatus
from app.sizes import format_size
from app.swarm.gpu.offer import CHAT, DONOR, NO_GPU, GpuOffer, card_rate
from app.swarm.gpu.survey import Admitted, Survey, cpu_rate, note_ending
from app.swarm.gpu.verdicts import Verdicts, id_of, key_of

YIELD_S = 300.0  # before it takes memory again, so that a game can load its own
IDLE_S = 60.0  # without weights, after which the child ends and a laptop's card can sleep
_FIRST_LOOK_S = 10.0  # after a resident node has started, which comes first
_CHECK_EVERY_S, _MEASURE_EVERY_S = 0.1, 1.0
_LEAST_HEADROOM, _MOST_HEADROOM = 256 << 20, 1 << 30  # for the desktop
_FAILURES = GpuCode.WRONG, GpuCode.CRASHED, GpuCode.LOST, GpuCode.LISTING_CRASHED, GpuCode.TEST_UNFINISHED
log = logging.getLogger(__name__)


def chosen_mode() -> GpuMode:
    text = os.environ.get("POTLUCK_GPU", "")
    if (mode := text.strip().lower() or "auto") not in get_args(GpuMode):
        raise PotluckError(GpuCode.WRONG_MODE(text=text[:100]))
    return cast(GpuMode, mode)


def may_have_a_card() -> bool:
    """Without asking a driver, which takes a process and most of a second."""
    if sys.platform == "win32":
        return Path(os.environ.get("SYSTEMROOT", ""), "System32", "vulkan-1.dll").exists()
    return any(any(Path("/dev").glob(pattern)) for pattern in ("dri/renderD*", "nvidiactl", "dxg"))


def _headroom(device: DeviceInfo) -> int:
    return min(max(device.memory // 8, _LEAST_HEADROOM), _MOST_HEADROOM)


class GpuService:
    """For any thread. Until somebody asks for the card, it starts nothing."""

    def __init__(self, folder: Path, clock: Clock, changed: Callable[[], None]) -> None:
        self.mode, self._folder, self._clock, self._changed = chosen_mode(), folder, clock, changed
        self._starting, self._ending = threading.Lock(), threading.RLock()
        self._job = Job()  # of its own threads
        self._verdicts, self._id = Verdicts(folder / "gpu.json"), ""
        self.on_wrong_for_others: Callable[[], None] = lambda: None  # called before they are told
        self._listeners: list[Job] = []
        self._numbers = itertools.count(1)
        self.gpu: Gpu | None = None  # while its child runs
        self._admitted: tuple[DeviceInfo, Speed] | None = None  # also while it is idle
        self._number = self._memory = self._given = 0
        self._needed_at = self._may_start_at = 0.0
        self._is_withheld = self._will_look = self._is_donated = False
        self._state: GpuState = "untested"
        self._summary = GpuCode.UNTESTED()
        if self.mode == "off" or (self.mode == "auto" and not may_have_a_card()):
            self._state, self._summary = "unused", GpuCode.OFF() if self.mode == "off" else GpuCode.NONE()

    @property
    def wrong(self) -> dict[str, str]:
        """The cards that have ever given a wrong result, by id."""
        return self._verdicts.wrong

    def working_on(self, root: str) -> str:
        """The card's id, if it has some of this model."""
        return self._id if (gpu := self.gpu) and gpu.used(model=root) else ""

    @property
    def donated_id(self) -> str:
        """The card's id, while it may work for others."""
        return self._id if self.gpu and self._is_donated and self._id not in self.wrong else ""

    def status(self) -> GpuStatus:
        if self._state != "ready" or not (admitted := self._admitted):
            return GpuStatus(self._state, self._summary)
        (device, speed), gpu = admitted, self.gpu
        summary = GpuCode.READY(name=device.name, size=format_size(self._memory))
        sizes = self._memory, gpu.used() if gpu else 0, self._given
        return GpuStatus(
            "ready", summary, device.name, *sizes, device.kind == "integrated", int(speed.usual_rate)
        )

    @property
    def problem(self) -> Message:
        return self._summary if self._state in ("failed", "yielding") else NO_MESSAGE

    def close(self) -> None:
        self._job.cancel()
        with self._starting:
            if gpu := self.gpu:
                gpu.process.stop(Ending.CLOSED)
                self._note_if_ended(gpu)

    # Starting

    def _may_start(self) -> bool:
        is_due = self._state == "yielding" and self._clock.monotonic() >= self._may_start_at
        return (
            not self.gpu
            and not self._job.cancelled
            and (is_due or self._state in ("untested", "testing", "ready"))
        )

    def look_later(self) -> None:
        """For a resident node, which has the time to find a new card or driver, and to test it."""
        if self._state == "untested":
            self._will_look = True
            self._start_in_background(_FIRST_LOOK_S)

    def _start_in_background(self, delay_s: float = 0) -> None:
        def run() -> None:
            with contextlib.suppress(CancelledError):
                self._job.sleep(delay_s)
                if not delay_s or self._state == "untested":
                    self._start(self._job)

        threading.Thread(target=run, name="gpu survey", daemon=True).start()

    def prepare(self, job: Job) -> None:
        """Before a model is loaded. With `auto`, it waits only for a card that has been admitted."""
        self._needed_at = self._clock.monotonic()
        self.catch_up()
        if not self._may_start():
            return
        if self.mode == "force" or self._verdicts.has_faster:
            self._start(job)
            if not self.gpu and (self.mode == "force" or self.problem):
                job.notify(self._summary)
        elif self._state == "untested" and not self._verdicts.exist and not self._will_look:
            self._will_look = True  # so that it is said once
            job.notify(GpuCode.UNTESTED())

    def examine(self, job: Job, is_asked: bool = True) -> None:
        """For commands that wait for the test. `is_asked` is as in Survey."""
        self._needed_at = self._clock.monotonic()
        if self.mode != "off" and self._state != "yielding":
            self._start(job, is_asked)

    def _start(self, job: Job, is_asked: bool = False) -> None:
        def on_test() -> None:
            self._set("testing", GpuCode.TESTING())
            job.notify(GpuCode.TESTING())

        while not self._starting.acquire(timeout=_CHECK_EVERY_S):
            job.check()
        try:
            is_lost = self._summary.code is GpuCode.LOST
            if self._may_start() or (is_asked and not self.gpu and not is_lost):
                survey = Survey(
                    self._verdicts, self._folder / "gpu.log", self.mode == "force", is_asked, job, on_test
                )
                found = survey.run()
                if isinstance(found, Admitted):
                    self._take_up(found)
                else:
                    self._give_up(found)
        except OSError as error:
            log.warning("could not start the process for the graphics card: %s", error)
            self._give_up(GpuCode.NONE())
        finally:
            if self._state == "testing":  # it was cancelled
                self._set("untested", GpuCode.UNTESTED())
            self._starting.release()

    def _take_up(self, found: Admitted) -> None:
        self._admitted, self._number, self._memory = (found.gpu.device, found.speed), next(self._numbers), 0
        self._needed_at = self._clock.monotonic()
        self._id, self._is_donated = id_of(key_of(found.gpu.device)), False
        self._measure(found.gpu)
        self.gpu = found.gpu
        self._set("ready", NO_MESSAGE)
        threading.Thread(target=self._watch, args=(found.gpu,), name="gpu checker", daemon=True).start()

    def _give_up(self, why: Message) -> None:
        self._admitted, self._given, self._may_start_at = None, 0, self._clock.monotonic() + YIELD_S
        is_short = why.code is GpuCode.SHORT_OF_MEMORY
        log.info("%s", why)
        self._set("yielding" if is_short else "failed" if why.code in _FAILURES else "unused", why)

    def _set(self, state: GpuState, summary: Message) -> None:
        self._state, self._summary = state, summary
        self._changed()

    # Watching

    def _watch(self, gpu: Gpu) -> None:
        measured_at = self._clock.monotonic()
        with contextlib.suppress(CancelledError):
            while not self._note_if_ended(gpu):
                self._job.sleep(_CHECK_EVERY_S)
                gpu.check_samples()
                if (now := self._clock.monotonic()) - measured_at >= _MEASURE_EVERY_S:
                    self._measure(gpu)
                    measured_at = now
                    if gpu.used() or self._given or self._listeners:
                        self._needed_at = now
                    elif now - self._needed_at > IDLE_S:
                        gpu.process.stop(Ending.CLOSED)

    def _measure(self, gpu: Gpu) -> None:
        """Small changes are ignored, since the donor loads its share again for each."""
        with contextlib.suppress(GpuEndedError):
            use, headroom = gpu.memory(), _headroom(gpu.device)
            memory = max(0, (use.budget - headroom) * 15 // 16)  # buffers cannot be filled to the end
            if use.used and gpu.used() and use.budget - use.used < headroom // 4:
                gpu.process.stop(Ending.YIELDED)
            elif not self._memory or abs(memory - self._memory) > gpu.device.memory // 10:
                self._memory = memory
                self._changed()

    def _note_if_ended(self, gpu: Gpu) -> bool:
        if not gpu.process.ending:
            return False
        gpu.check_samples()  # which may show that it was wrong too
        with self._ending:
            if self.gpu is gpu and (ending := gpu.process.ending):
                if ending is Ending.WRONG and self._is_donated:
                    self.on_wrong_for_others()
                if ending is not Ending.CLOSED:
                    self._give_up(why := note_ending(self._verdicts, gpu.device, ending))
                    for job in self._listeners:
                        job.notify(sentences(why, GpuCode.CPU_TOOK_OVER()))
                self.gpu = None
        return True

    @contextlib.contextmanager
    def reporting_to(self, job: Job) -> Iterator[None]:
        """Around a reply, whose user is told if the card fails meanwhile."""
        with self._ending:
            self._listeners.append(job)
        try:
            yield
        finally:
            with self._ending:
                self._listeners.remove(job)

    def catch_up(self) -> None:
        """Checks the samples that are waiting, and takes note of any failure."""
        if gpu := self.gpu:
            gpu.check_samples()
            self._note_if_ended(gpu)

    # Dividing

    def _offer(self, key: str, room: int, adds: bool) -> GpuOffer:
        if not (admitted := self._admitted) or room <= 0:
            return NO_GPU
        device, speed = admitted
        return GpuOffer(self.gpu, key, room, room * (adds and device.kind != "integrated"), speed)

    def for_chat(self, pack: Pack) -> GpuOffer:
        """What others have not been given. A model of small matrices runs faster without the card."""
        if self._is_withheld:
            return NO_GPU
        room = self._memory - max(self._given, self.used(DONOR))
        offer = self._offer(f"{CHAT} {self._number}.", room, adds=True)
        if self.mode == "auto" and offer.speed and card_rate(offer.speed, pack) < cpu_rate():
            return NO_GPU
        return offer

    @contextlib.contextmanager
    def withheld(self) -> Iterator[None]:
        """From chats, so that a benchmark can measure the CPU."""
        self._is_withheld = True
        try:
            yield
        finally:
            self._is_withheld = False

    def for_donor(self, allowed: int) -> GpuOffer:
        """Sets aside what the owner allows, as far as the owner's chat has not taken it. It never waits.

        With `force`, a donor that is allowed nothing still puts its share there, but no larger one.
        """
        is_wanted = bool(allowed) or self.mode == "force"
        if is_wanted and self._may_start() and not self._starting.locked():
            self._start_in_background()
        if not is_wanted or not (gpu := self.gpu) or gpu.process.ending:
            self._given = 0
            return NO_GPU
        self._needed_at, self._is_donated = self._clock.monotonic(), True
        if not allowed:
            self._given = 0
            return self._offer(f"{DONOR} {self._number}.", self._memory - gpu.used(CHAT), adds=False)
        self._given = max(0, min(allowed, self._memory - gpu.used(CHAT)))
        return self._offer(f"{DONOR} {self._number} {self._given}.", self._given, adds=True)

    def take_back(self) -> None:
        """The donor has stopped."""
        self._given = 0

    def used(self, user: str, root: str = "") -> int:
        """By CHAT or DONOR."""
        return gpu.used(user, root) if (gpu := self.gpu) else 0

    def outside_ram(self, user: str, root: str = "") -> int:
        """As `used`, unless the card's memory is a part of the RAM."""
        return gpu.used(user, root) if (gpu := self.gpu) and gpu.device.kind != "integrated" else 0
