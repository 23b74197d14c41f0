"""A Vulkan device, in the child process. Importing this opens the system's Vulkan loader."""

import ctypes
import struct
from ctypes import c_int64, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any, Literal

import vulkan as vk
from vulkan import ffi

from app.engine.gpu import shaders
from app.engine.gpu.mailbox import (
    BLOCKS_BYTES,
    JOBS_BYTES,
    RESULTS_BYTES,
    ROWS_PER_JOB,
    CMailboxEnd,
    DeviceInfo,
    MemoryUse,
)

_VERSION = vk.VK_MAKE_VERSION(1, 2, 0)
_DOT, _BUDGET = "VK_KHR_shader_integer_dot_product", "VK_EXT_memory_budget"
_KINDS: dict[int, Literal["integrated", "software"]] = {
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: "integrated",
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: "software",
}
_WORKGROUP, _SHARED_BYTES, _CALL_BYTES = 256, (16 << 10) + 64, 24  # what products.comp needs
_ON_DEVICE = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_ON_HOST = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
_FOR_SHADERS = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
_FOREVER = 2**64 - 1  # the node ends a child that hangs
_FUNCTIONS = {
    "begin": "vkBeginCommandBuffer",
    "copy": "vkCmdCopyBuffer",
    "barrier": "vkCmdPipelineBarrier",
    "bind": "vkCmdBindPipeline",
    "push": "vkCmdPushConstants",
    "dispatch": "vkCmdDispatch",
    "finish": "vkEndCommandBuffer",
    "submit": "vkQueueSubmit",
    "wait": "vkWaitForFences",
    "reset": "vkResetFences",
}


class CSubmitter(ctypes.Structure):
    """As in c/submitting.c."""

    _fields_ = (
        ("end", CMailboxEnd),
        *(
            (name, c_void_p)
            for name in ("device", "queue", "commands", "fence", "layout", "staging", "inputs")
        ),
        *((name, c_void_p) for name in ("begin_info", "submit_info", "after_copying", "after_computing")),
        *((name, c_void_p) for name in ("staged", "results")),
        *((name, c_uint64) for name in ("inputs_address", "results_address")),
        ("most_work", c_int64),
        *((name, c_void_p) for name in _FUNCTIONS),
        ("pipelines", c_void_p * 128),
    )


def _number(pointer: Any) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def _text(characters: Any) -> str:
    return str(ffi.string(characters), "utf-8", "replace")


class PhysicalDevice:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.properties = vk.vkGetPhysicalDeviceProperties(handle)
        self.extensions = {it.extensionName for it in vk.vkEnumerateDeviceExtensionProperties(handle, None)}
        self.memory = vk.vkGetPhysicalDeviceMemoryProperties(handle)
        self.heap = int(self.memory.memoryTypes[self.memory_type(-1, _ON_DEVICE)].heapIndex)
        self.of_1_1, self.of_1_2 = (
            vk.VkPhysicalDeviceVulkan11Properties(),
            vk.VkPhysicalDeviceVulkan12Properties(),
        )
        self.features = vk.VkPhysicalDeviceVulkan12Features()
        self.dot = vk.VkPhysicalDeviceShaderIntegerDotProductFeatures()
        if self.properties.apiVersion >= _VERSION:
            self.of_1_1.pNext = ffi.addressof(self.of_1_2)
            self.features.pNext = ffi.addressof(self.dot) if _DOT in self.extensions else ffi.NULL
            vk.vkGetPhysicalDeviceProperties2(handle, vk.VkPhysicalDeviceProperties2(pNext=self.of_1_1))
            vk.vkGetPhysicalDeviceFeatures2(handle, vk.VkPhysicalDeviceFeatures2(pNext=self.features))

    def describe(self, number: int) -> DeviceInfo:
        own, limits = self.properties, self.properties.limits
        needs = {
            "Vulkan 1.2": own.apiVersion >= _VERSION,
            "shaderRoundingModeRTEFloat32": self.of_1_2.shaderRoundingModeRTEFloat32,
            "bufferDeviceAddress": self.features.bufferDeviceAddress,
            "maxComputeWorkGroupInvocations": limits.maxComputeWorkGroupInvocations >= _WORKGROUP,
            "maxComputeSharedMemorySize": limits.maxComputeSharedMemorySize >= _SHARED_BYTES,
            "VK_QUEUE_COMPUTE_BIT": self.queue_family() is not None,
        }
        return DeviceInfo(
            number,
            _text(own._deviceName),
            _KINDS.get(own.deviceType, "discrete"),
            f"{own.vendorID:04x}:{own.deviceID:04x} {own.driverVersion:x} {_text(self.of_1_2.driverInfo)}",
            self.memory.memoryHeaps[self.heap].size,
            next((name for name, is_there in needs.items() if not is_there), ""),
        )

    def queue_family(self) -> int | None:
        """One that cannot draw is best, since the desktop does not wait behind it."""
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(self.handle)
        computing = [n for n, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        return min(computing, key=lambda n: families[n].queueFlags & vk.VK_QUEUE_GRAPHICS_BIT, default=None)

    def memory_type(self, allowed: int, *choices: int) -> int:
        """The first allowed one with all flags of a choice. Vulkan lists those with fewer flags first."""
        types = [(n, self.memory.memoryTypes[n].propertyFlags) for n in range(self.memory.memoryTypeCount)]
        return next(n for flags in choices for n, has in types if allowed >> n & 1 and has & flags == flags)


def physical_devices() -> list[PhysicalDevice]:
    application = vk.VkApplicationInfo(pApplicationName="Potluck", apiVersion=_VERSION)
    try:
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        return list(map(PhysicalDevice, vk.vkEnumeratePhysicalDevices(instance)))
    except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):  # a loader without a usable driver
        return []


@dataclass(frozen=True)
class _Buffer:
    handle: Any
    memory: Any
    size: int
    address: int  # on the device, if shaders may use it


class Device:
    """Makes all that c/submitting.c needs, and fills in its structure."""

    def __init__(self, physical: PhysicalDevice, submitter: CSubmitter) -> None:
        self._physical, self._submitter = physical, submitter
        self.has_integer_dot = bool(physical.dot.shaderIntegerDotProduct)
        limits = physical.properties.limits.maxStorageBufferRange, physical.of_1_1.maxMemoryAllocationSize
        self.largest_buffer = int(min(limits))
        self._weights: dict[int, _Buffer] = {}  # by address
        self._pipelines: dict[tuple[int, ...], int] = {}
        self._open()
        self._make_commands()
        self._make_buffers()
        call = vk.VkPushConstantRange(vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, _CALL_BYTES)
        layout = vk.VkPipelineLayoutCreateInfo(pPushConstantRanges=[call])
        self._layout = vk.vkCreatePipelineLayout(self._device, layout, None)
        submitter.layout = _number(self._layout)
        code = (shaders.FOLDER / shaders.binary_name(self.has_integer_dot)).read_bytes()
        module = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        self._shader = vk.vkCreateShaderModule(self._device, module, None)

    def _open(self) -> None:
        physical, has_dot = self._physical, self.has_integer_dot
        self._family = physical.queue_family()
        dot = vk.VkPhysicalDeviceShaderIntegerDotProductFeatures(shaderIntegerDotProduct=True)
        features = vk.VkPhysicalDeviceVulkan12Features(
            pNext=dot if has_dot else None, bufferDeviceAddress=True
        )
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self._family, pQueuePriorities=[0.0])
        extensions = [_DOT] * has_dot + [_BUDGET] * (_BUDGET in physical.extensions)
        wish = vk.VkDeviceCreateInfo(
            pNext=features, pQueueCreateInfos=[queue], ppEnabledExtensionNames=extensions
        )
        self._device = vk.vkCreateDevice(physical.handle, wish, None)
        self._queue = vk.vkGetDeviceQueue(self._device, self._family, 0)
        self._submitter.device, self._submitter.queue = _number(self._device), _number(self._queue)
        for field, name in _FUNCTIONS.items():
            setattr(self._submitter, field, _number(vk.lib.vkGetDeviceProcAddr(self._device, name.encode())))

    def _make_commands(self) -> None:
        flags = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT | vk.VK_COMMAND_POOL_CREATE_TRANSIENT_BIT
        pool = vk.vkCreateCommandPool(
            self._device, vk.VkCommandPoolCreateInfo(flags=flags, queueFamilyIndex=self._family), None
        )
        wish = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self._commands = vk.vkAllocateCommandBuffers(self._device, wish)[0]
        self._fence = vk.vkCreateFence(self._device, vk.VkFenceCreateInfo(), None)
        self._submitter.commands, self._submitter.fence = _number(self._commands), _number(self._fence)
        self._structures = {
            "begin_info": vk.VkCommandBufferBeginInfo(flags=vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT),
            "submit_info": vk.VkSubmitInfo(pCommandBuffers=[self._commands]),
            # This also covers the weights, which earlier submissions copied.
            "after_copying": vk.VkMemoryBarrier(
                srcAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_SHADER_READ_BIT
            ),
            "after_computing": vk.VkMemoryBarrier(
                srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
            ),
        }
        for field, structure in self._structures.items():
            setattr(self._submitter, field, _number(ffi.addressof(structure)))

    def _make_buffers(self) -> None:
        submitter, size = self._submitter, JOBS_BYTES + BLOCKS_BYTES
        self._staging = self._buffer(size, vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT, _ON_HOST)
        inputs = self._buffer(size, _FOR_SHADERS | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT, _ON_DEVICE)
        cached = _ON_HOST | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
        results = self._buffer(RESULTS_BYTES, _FOR_SHADERS, cached, _ON_HOST)
        self._staged = vk.vkMapMemory(self._device, self._staging.memory, 0, size, 0)
        submitter.staging, submitter.staged = (
            _number(self._staging.handle),
            _number(ffi.from_buffer(self._staged)),
        )
        submitter.inputs, submitter.inputs_address = _number(inputs.handle), inputs.address
        submitter.results = _number(
            ffi.from_buffer(vk.vkMapMemory(self._device, results.memory, 0, RESULTS_BYTES, 0))
        )
        submitter.results_address = results.address

    def _buffer(self, size: int, usage: int, *memory_choices: int) -> _Buffer:
        device, is_addressed = self._device, usage & vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        handle = vk.vkCreateBuffer(device, vk.VkBufferCreateInfo(size=size, usage=usage), None)
        needs = vk.vkGetBufferMemoryRequirements(device, handle)
        flags = vk.VkMemoryAllocateFlagsInfo(
            flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT if is_addressed else 0
        )
        kind = self._physical.memory_type(needs.memoryTypeBits, *memory_choices)
        wish = vk.VkMemoryAllocateInfo(pNext=flags, allocationSize=needs.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(device, wish, None)
        vk.vkBindBufferMemory(device, handle, memory, 0)
        named = vk.VkBufferDeviceAddressInfo(buffer=handle)
        address = vk.lib.vkGetBufferDeviceAddress(device, ffi.addressof(named)) if is_addressed else 0
        return _Buffer(handle, memory, size, address)

    def pipeline(self, bits: int, scaling: int, index_bits: int, is_batch: bool) -> int:
        constants = bits, scaling, index_bits, ROWS_PER_JOB if is_batch else 1
        if constants not in self._pipelines:
            data = ffi.from_buffer(struct.pack("4I", *constants))
            entries = [vk.VkSpecializationMapEntry(number, 4 * number, 4) for number in range(len(constants))]
            values = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=len(data), pData=data)
            stage = vk.VkPipelineShaderStageCreateInfo(
                stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
                module=self._shader,
                pName="main",
                pSpecializationInfo=values,
            )
            wish = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
            (pipeline,) = vk.vkCreateComputePipelines(self._device, None, 1, [wish], None)
            self._submitter.pipelines[len(self._pipelines)] = _number(pipeline)
            self._pipelines[constants] = len(self._pipelines)
        return self._pipelines[constants]

    def allocate(self, size: int) -> int:
        buffer = self._buffer(size, _FOR_SHADERS | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT, _ON_DEVICE)
        self._weights[buffer.address] = buffer
        return buffer.address

    def free(self, address: int) -> None:
        buffer = self._weights.pop(address)
        vk.vkDestroyBuffer(self._device, buffer.handle, None)
        vk.vkFreeMemory(self._device, buffer.memory, None)

    def upload(self, address: int, offset: int, data: memoryview) -> None:
        self._staged[: len(data)] = data
        region = vk.VkBufferCopy(0, offset, len(data))
        vk.vkBeginCommandBuffer(self._commands, self._structures["begin_info"])
        vk.vkCmdCopyBuffer(self._commands, self._staging.handle, self._weights[address].handle, 1, [region])
        vk.vkEndCommandBuffer(self._commands)
        vk.vkQueueSubmit(self._queue, 1, [self._structures["submit_info"]], self._fence)
        vk.vkWaitForFences(self._device, 1, [self._fence], True, _FOREVER)
        vk.vkResetFences(self._device, 1, [self._fence])

    def memory_use(self) -> MemoryUse:
        """A driver without a budget does not say what other programs use, so a part is left to them."""
        physical = self._physical
        if _BUDGET not in physical.extensions:
            used = sum(buffer.size for buffer in self._weights.values())
            return MemoryUse(physical.memory.memoryHeaps[physical.heap].size * 7 // 8, used)
        budget = vk.VkPhysicalDeviceMemoryBudgetPropertiesEXT()
        properties = vk.VkPhysicalDeviceMemoryProperties2(pNext=budget)
        vk.vkGetPhysicalDeviceMemoryProperties2(physical.handle, properties)
        return MemoryUse(budget.heapBudget[physical.heap], budget.heapUsage[physical.heap])
