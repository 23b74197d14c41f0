"""Finds the best device that may be used, and tests it unless its driver has been tested before."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from app.engine.bench import weight_rate
from app.engine.gpu import admission
from app.engine.gpu.admission import Speed
from app.engine.gpu.mailbox import DeviceInfo, ListDevices
from app.engine.gpu.process import Ending, GpuEndedError, GpuProcess
from app.engine.gpu.tensors import Gpu
from app.engine.kernels.cores import usable_cores
from app.engine.kernels.operations import chosen_kernel_set
from app.host.login import own_command
from app.host.memory import available_ram
from app.jobs import Job
from app.messages.gpu import GpuCode
from app.messages.message import Message
from app.swarm.gpu.verdicts import LISTING, Verdict, Verdicts, key_of

_RAM_TO_LEAVE = 500 << 20  # when weights come back from a device
_KINDS = "discrete", "integrated", "software"


@dataclass(frozen=True)
class Admitted:
    gpu: Gpu
    speed: Speed


def cpu_rate() -> int:
    return weight_rate(usable_cores(), chosen_kernel_set())


def child_command() -> list[str]:
    return [*own_command(), "worker", "gpu"]


def note_ending(verdicts: Verdicts, device: DeviceInfo, ending: Ending) -> Message:
    """Remembers the endings that must not happen twice."""
    if ending in (Ending.WRONG, Ending.CRASHED):
        verdicts.set(key_of(device), Verdict("wrong" if ending is Ending.WRONG else "crashed"))
    codes = {Ending.WRONG: GpuCode.WRONG, Ending.CRASHED: GpuCode.CRASHED, Ending.LOST: GpuCode.LOST}
    return codes.get(ending, GpuCode.SHORT_OF_MEMORY)(name=device.name)


@dataclass
class Survey:
    verdicts: Verdicts
    log: Path  # for what the driver prints
    is_forced: bool
    is_asked: bool  # by the user, so a test that was slow or left no verdict is repeated
    job: Job
    on_test: Callable[[], None]

    def run(self) -> Admitted | Message:
        """Without a device, it says why the best one is not used."""
        if LISTING in self.verdicts.by_key and not self.is_asked:
            return GpuCode.LISTING_CRASHED()
        reasons: list[Message] = []
        while True:
            with contextlib.ExitStack() as cleanup:
                process = self._start_child()
                cleanup.callback(process.stop, Ending.CLOSED)
                try:
                    devices = process.ask(ListDevices(), list[DeviceInfo])
                except GpuEndedError:
                    has_crashed = process.ending is Ending.CRASHED
                    self.verdicts.set(LISTING, Verdict("crashed") if has_crashed else None)
                    return GpuCode.LISTING_CRASHED() if has_crashed else GpuCode.NONE()
                self.verdicts.keep_only(list(map(key_of, devices)))
                devices.sort(key=lambda device: (_KINDS.index(device.kind), -device.memory))
                while len(reasons) < len(devices) and (reason := self._refusal(devices[len(reasons)])):
                    reasons.append(reason)
                if len(reasons) < len(devices):
                    if isinstance(found := self._admit(process, devices[len(reasons)]), Admitted):
                        cleanup.pop_all()
                        return found
                    reasons.append(found)
                if len(reasons) >= len(devices):
                    return reasons[0] if reasons else GpuCode.NONE()

    def _start_child(self) -> GpuProcess:
        with contextlib.ExitStack() as files:
            log = None
            with contextlib.suppress(OSError):  # a full disk does not keep the card from working
                log = files.enter_context(self.log.open("wb"))
            return GpuProcess(child_command(), log)

    def _verdict(self, device: DeviceInfo) -> Verdict | None:
        verdict = self.verdicts.by_key.get(key_of(device))
        return None if verdict and verdict.outcome == "unfinished" and self.is_asked else verdict

    def _refusal(self, device: DeviceInfo) -> Message | None:
        """What is known without opening the device."""
        verdict = self._verdict(device)
        if device.lacks:
            return GpuCode.LACKS(name=device.name, feature=device.lacks)
        if verdict and verdict.has_failed:
            codes = {"wrong": GpuCode.WRONG, "unfinished": GpuCode.TEST_UNFINISHED}
            return codes.get(verdict.outcome, GpuCode.CRASHED)(name=device.name)
        if device.kind == "software" and not self.is_forced:
            return GpuCode.SOFTWARE(name=device.name)
        if verdict and verdict.outcome == "slower" and not (self.is_forced or self.is_asked):
            return GpuCode.SLOWER(name=device.name)
        return None

    def _admit(self, process: GpuProcess, device: DeviceInfo) -> Admitted | Message:
        key, verdict = key_of(device), self._verdict(device)
        try:
            if not verdict:
                self.on_test()
                # This stays if the driver takes the whole PC down.
                self.verdicts.set(key, Verdict("unfinished"))
            gpu = Gpu(process, device, lambda size: available_ram() > size + _RAM_TO_LEAVE)
            if not verdict and not admission.computes_rightly(gpu, self.job.check):
                process.stop(Ending.WRONG)
                raise GpuEndedError
            if not verdict or (verdict.outcome == "slower" and not self.is_forced):
                speed = admission.measure_speed(gpu)
                verdict = Verdict("faster" if speed.usual_rate > cpu_rate() else "slower", speed)
            assert verdict.speed
            gpu.pace(verdict.speed.rate)
        except GpuEndedError:
            pass
        finally:
            self.verdicts.set(key, verdict)
        if ending := process.ending:
            return note_ending(self.verdicts, device, ending)
        assert verdict and verdict.speed
        if verdict.outcome == "slower" and not self.is_forced:
            return GpuCode.SLOWER(name=device.name)
        gpu.start_sampling()
        return Admitted(gpu, verdict.speed)
