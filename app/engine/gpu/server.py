"""The child process that drives a graphics card. It ends at its first error, or with its node."""

import ctypes
import mmap
import os
import sys
import traceback
from typing import NoReturn

import msgspec
import vulkan as vk

from app.engine.gpu import mailbox
from app.engine.gpu.device import CSubmitter, Device, PhysicalDevice, physical_devices
from app.engine.gpu.mailbox import CMailboxEnd, ExitStatus
from app.engine.kernels.library import library

_PARENT_ENDED = 1


class Server:
    def __init__(self) -> None:
        self.submitter = CSubmitter()
        self._found: list[PhysicalDevice] = []
        self.device: Device

    def answer(self, request: mailbox.Request, data: memoryview) -> object:
        match request:
            case mailbox.ListDevices():
                self._found = physical_devices()
                return [physical.describe(number) for number, physical in enumerate(self._found)]
            case mailbox.Open(number):
                self.device = Device(self._found[number], self.submitter)
                return self.device.largest_buffer
            case mailbox.Pace(spin_s, most_work):
                self.submitter.end.spin_s, self.submitter.most_work = spin_s, most_work
            case mailbox.MakePipelines(bits, scaling, index_bits):
                return [
                    self.device.pipeline(bits, scaling, index_bits, is_batch) for is_batch in (False, True)
                ]
            case mailbox.Allocate(size):
                return self.device.allocate(size)
            case mailbox.Free(buffer):
                self.device.free(buffer)
            case mailbox.Upload(buffer, offset, size):
                self.device.upload(buffer, offset, data[:size])
            case mailbox.MeasureMemory():
                return self.device.memory_use()
        return None

    def _serve(self, memory: mmap.mmap) -> None:
        # A driver or a layer may print, which must not go through the pipe.
        outgoing = os.dup(1)
        os.dup2(2, 1)
        self.submitter.end = CMailboxEnd.of(ctypes.addressof(ctypes.c_char.from_buffer(memory)), 0, outgoing)
        data, message = (memoryview(memory)[start:] for start in (mailbox.BLOCKS_AT, mailbox.RESULTS_AT))
        has_answer = False
        while (
            result := library().potluck_serve_gpu(ctypes.addressof(self.submitter), has_answer)
        ) != _PARENT_ENDED:
            if result < 0:
                raise vk.exception_codes[result]
            request = msgspec.msgpack.decode(mailbox.unframed(message), type=mailbox.Request)
            answer = mailbox.framed(self.answer(request, data))
            message[: len(answer)], has_answer = answer, True

    def run(self, mailbox_name: str) -> NoReturn:
        """Leaves the cleaning up to the system, since a driver that has failed may hang in its own."""
        if sys.platform == "win32":
            memory = mmap.mmap(-1, mailbox.MAILBOX_BYTES, mailbox_name)
        else:
            memory = mmap.mmap(int(mailbox_name), mailbox.MAILBOX_BYTES)
        status = 0
        try:
            self._serve(memory)
        except vk.VkErrorDeviceLost:
            status = ExitStatus.DEVICE_LOST
        except (
            vk.VkErrorOutOfDeviceMemory,
            vk.VkErrorOutOfHostMemory,
            vk.VkErrorTooManyObjects,
            MemoryError,
        ):
            status = ExitStatus.NO_MEMORY
        except Exception:
            traceback.print_exc()
            status = 1
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)  # what a layer has printed
        os._exit(status)
