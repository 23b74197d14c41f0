"""The real child process for a graphics card, with the faults that the files of a folder ask for.

`python -m tests.support.faulty_gpu FOLDER MAILBOX`. A test may write the files while it runs.

    *.spv        shaders in place of the real ones
    no_dot       the device has no integer dot product
    kind         what the device says that it is
    budget       the bytes that other programs leave
    listing      the driver crashes as it is loaded
    submitting   "FAULT N": at its Nth submission from now, the device is lost, crashes or hangs
    allocations  how many more buffers for weights it has
    misuse       it breaks a rule of Vulkan
"""

import ctypes
import os
import resource
import sys
import time
from pathlib import Path

import msgspec
import vulkan as vk

from app.engine.gpu import mailbox, shaders
from app.engine.gpu.server import Server

Submit = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_void_p)
DEVICE_LOST = -4


def hang():
    """A process that hangs in the kernel outlives its killing, as this one's copy does for a while."""
    os.fork()
    time.sleep(20)
    os._exit(0)


class FaultyServer(Server):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.submissions, self.allocations = folder, 0, 0
        if any(folder.glob("*.spv")):
            shaders.FOLDER = folder

    def fault(self, name):
        return (self.folder / name).read_text() if (self.folder / name).exists() else None

    def submit(self, *arguments):
        if fault := self.fault("submitting"):
            (kind, count), self.submissions = fault.split(), self.submissions + 1
            if self.submissions >= int(count):
                return {"lost": lambda: DEVICE_LOST, "crashes": os.abort, "hangs": hang}[kind]()
        return self.real_submit(*arguments)

    def answer(self, request, data):
        match request:
            case mailbox.ListDevices() if self.fault("listing") is not None:
                os.abort()
            case mailbox.Open(number) if self.fault("no_dot") is not None:
                self._found[number].dot.shaderIntegerDotProduct = False
            case mailbox.Allocate() if self.fault("misuse") is not None:
                vk.vkCreateBuffer(self.device._device, vk.VkBufferCreateInfo(size=64, usage=0), None)
            case mailbox.Allocate() if left := self.fault("allocations"):
                self.allocations += 1
                if self.allocations > int(left):
                    raise vk.VkErrorOutOfDeviceMemory
        answer = super().answer(request, data)
        match request:
            case mailbox.ListDevices() if kind := self.fault("kind"):
                return [msgspec.structs.replace(device, kind=kind) for device in answer]
            case mailbox.Open():
                self.real_submit, self.callback = Submit(self.submitter.submit), Submit(self.submit)
                self.submitter.submit = ctypes.cast(self.callback, ctypes.c_void_p)
            case mailbox.MeasureMemory() if budget := self.fault("budget"):
                return mailbox.MemoryUse(int(budget), answer.used)
        return answer


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    FaultyServer(Path(sys.argv[1])).run(sys.argv[2])
