"""Puts tensors on an open device, checks samples of their products, and gets them back if it fails."""

import contextlib
import ctypes
import itertools
import logging
import struct
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable
from ctypes import c_int32, c_int64, c_uint32, c_uint64, c_void_p

import msgspec
import numpy as np

from app.engine.formats import GROUP, WeightFormat, padded
from app.engine.gpu import mailbox
from app.engine.gpu.allocator import Allocator, Region
from app.engine.gpu.mailbox import DeviceInfo, MemoryUse
from app.engine.gpu.process import CSample, Ending, Fetch, GpuEndedError, GpuProcess
from app.engine.kernels.buffers import Activations, Bytes, Matrices, Matrix, Placed, address_of, zeros
from app.engine.kernels.library import library
from app.engine.kernels.operations import Kernels
from app.errors import PotluckError, explain

SAMPLE_EVERY = 64  # requests, on average
_BUFFER_BYTES = 64 << 20
_PIECE_BYTES = 4 << 20  # of a tensor, so that little of a buffer is wasted and any submission can be short
_SUBMISSION_S = 0.008  # half a frame at 60 Hz, and far from the 2 s after which Windows resets a driver
_LEAST_WORK = 64 << 20
_SPIN_S = 300e-6  # about what the CPU takes between two products; waking a process costs a tenth of that
log = logging.getLogger(__name__)

Read = Callable[[int, int], bytes]  # so many of a tensor's bytes from an offset, from where it was loaded
Account = tuple[str, str]  # for whom a tensor is placed, and of which model


class CPlaced(ctypes.Structure):
    """As in c/gpu.h."""

    _fields_ = (
        ("gpu", c_void_p),
        ("tensor", c_int64),
        *((name, c_void_p) for name in ("rest", "pieces")),
        ("format", c_uint64),
        *((name, c_int32) for name in ("tiles", "piece_tiles")),
        ("pipelines", c_uint32 * 2),
    )


def _copy_of(data: Bytes) -> Bytes:
    copy = zeros(data.shape, np.uint8, dense=True)
    copy[:] = data
    return copy


class GpuTensor(Placed):
    def __init__(self, gpu: "Gpu", matrix: Matrix, read: Read, layout: CPlaced, pieces: list[Region]) -> None:
        self.gpu, self._read, self.struct = gpu, read, layout
        self.nbytes, self.address = matrix.data.nbytes, ctypes.addressof(layout)
        self.columns, self.form = matrix.columns, matrix.form
        self.tile_bytes = matrix.form.bytes_for(GROUP, matrix.columns)
        self.placed_bytes: int = layout.tiles * self.tile_bytes
        self._pieces = np.array([piece.address for piece in pieces], np.uint64)
        self.rest = _copy_of(matrix.data[self.placed_bytes :])
        layout.pieces, layout.rest = address_of(self._pieces), address_of(self.rest)

    def read(self, start: int, size: int) -> bytes:
        return self._read(start, size)

    def read_whole(self) -> Bytes:
        whole = zeros((self.nbytes,), np.uint8, dense=True)
        whole[self.placed_bytes :] = self.rest
        for start in range(0, self.placed_bytes, _PIECE_BYTES):
            size = min(_PIECE_BYTES, self.placed_bytes - start)
            whole[start : start + size] = np.frombuffer(self._read(start, size), np.uint8)
        return whole

    def keep_in_ram(self, whole: Bytes) -> None:
        """Only while C holds its lock."""
        self.rest, self.placed_bytes = whole, 0
        self.struct.rest, self.struct.tiles = address_of(whole), 0


_tensors: weakref.WeakValueDictionary[int, GpuTensor] = weakref.WeakValueDictionary()
_numbers = itertools.count(1)
_lent: dict[int, Bytes] = {}  # for one operation, by tensor; C's lock guards it


def _fetch(number: int) -> int | None:
    """C calls this for the weights of a product that the device did not compute, and with 0 afterwards."""
    if not number:
        _lent.clear()
        return None
    try:
        if number not in _lent:
            tensor = _tensors[number]
            _lent[number], _lent[-number] = tensor.read_whole(), tensor.rest  # C may still point to the rest
            if tensor.gpu.process.ending and tensor.gpu.has_ram_for(tensor.nbytes):
                tensor.keep_in_ram(_lent[number])
        return address_of(_lent[number])
    except (PotluckError, OSError, MemoryError) as error:
        log.warning("could not read the graphics card's weights again: %s", explain(error))
        return None


_FETCH = Fetch(_fetch)


class Gpu:
    """For any thread. Once its process has ended, its tensors go on working, on the CPU."""

    def __init__(self, process: GpuProcess, device: DeviceInfo, has_ram_for: Callable[[int], bool]) -> None:
        """Without the RAM for a tensor that the device has lost, each of its products reads it again."""
        self.process, self.device, self.has_ram_for = process, device, has_ram_for
        process.struct.fetch = _FETCH
        self._allocator = Allocator(
            min(process.ask(mailbox.Open(device.number), int), _BUFFER_BYTES),
            lambda size: process.ask(mailbox.Allocate(size), int),
            lambda buffer: process.ask(mailbox.Free(buffer)),
        )
        self._formats: dict[WeightFormat, tuple[int, tuple[int, int]]] = {}
        self._lock, self._counting, self._checking = (threading.Lock() for _ in range(3))
        self._used: Counter[Account] = Counter()
        # A tensor may be dropped on any thread and under any lock, so its memory is given back later.
        self._dropped: deque[tuple[Account, int, list[Region]]] = deque()
        self._checker = Kernels(1)
        self.rows_checked = 0
        self.pace(0)

    def pace(self, rate: float) -> None:
        """Takes the bytes of weights that the device reads in a second."""
        spin_s = 0.0 if self.device.kind == "software" else _SPIN_S  # that device needs the cores itself
        self.process.struct.end.spin_s = spin_s
        self.process.ask(mailbox.Pace(spin_s, max(_LEAST_WORK, int(rate * _SUBMISSION_S))))

    def start_sampling(self) -> None:
        self.process.struct.sample_every = SAMPLE_EVERY

    def place(self, matrix: Matrix, tiles: int, read: Read, account: Account = ("", "")) -> GpuTensor | None:
        """Stands for the matrix's bytes, with its first tiles on the device. None if it must stay in RAM."""
        if not tiles or self.process.ending or not library().potluck_suits_gpu(matrix.address):
            return None
        tile_bytes = matrix.form.bytes_for(GROUP, matrix.columns)
        piece_tiles, size, pieces = _PIECE_BYTES // tile_bytes, tiles * tile_bytes, []
        try:
            with self._lock:
                self._give_back_dropped()
                form, pipelines = self._format(matrix.form)
                for start in range(0, size, piece_tiles * tile_bytes):
                    pieces.append(
                        self._upload(matrix.data[start : min(start + piece_tiles * tile_bytes, size)])
                    )
        except GpuEndedError:
            return None
        with self._counting:
            self._used[account] += size
        layout = CPlaced(
            self.process.address, next(_numbers), None, None, form, tiles, piece_tiles, pipelines
        )
        tensor = _tensors[layout.tensor] = GpuTensor(self, matrix, read, layout, pieces)
        weakref.finalize(tensor, self._dropped.append, (account, size, pieces)).atexit = False
        return tensor

    def _upload(self, data: Bytes) -> Region:
        region = self._allocator.take(data.nbytes)
        self.process.ask(mailbox.Upload(region.buffer, region.offset, data.nbytes), data=data)
        return region

    def _format(self, form: WeightFormat) -> tuple[int, tuple[int, int]]:
        """The address of the shader's `Format`, and the pipelines."""
        form = msgspec.structs.replace(form, hadamard=msgspec.UNSET)
        if form not in self._formats:
            data = struct.pack("16if", *(form.table or [0] * 16), form.unit or 1) + (form.codebook or b"")
            wish = mailbox.MakePipelines(form.bits, form.scaling_number, form.index_bits)
            pipelines = self.process.ask(wish, tuple[int, int])
            self._formats[form] = self._upload(np.frombuffer(data, np.uint8)).address, pipelines
        return self._formats[form]

    def _give_back_dropped(self) -> None:
        while self._dropped:
            with self._counting:
                account, size, pieces = self._dropped.popleft()
                self._used[account] -= size
            for piece in pieces:
                self._allocator.give_back(piece)

    def used(self, user: str = "", model: str = "") -> int:
        """The bytes of the accounts whose two parts begin so. It does not wait for the device."""
        with self._counting:
            changes = [*self._used.items(), *((account, -size) for account, size, _ in self._dropped.copy())]
        own = (
            size for account, size in changes if account[0].startswith(user) and account[1].startswith(model)
        )
        return 0 if self.process.ending else sum(own)

    def memory(self) -> MemoryUse:
        """In `budget`, the room for weights; in `used`, how much of it the buffers for weights take."""
        with self._lock:
            self._give_back_dropped()
            use, held = self.process.ask(mailbox.MeasureMemory(), MemoryUse), self._allocator.held_bytes
        return MemoryUse(use.budget - (use.used - held), held)

    def check_samples(self) -> None:
        """Computes the waiting samples again, from the stored weights. A wrong one ends the process."""
        with self._checking:
            sample = CSample()
            while library().potluck_take_gpu_sample(self.process.address, ctypes.addressof(sample)):
                with contextlib.suppress(
                    PotluckError, OSError
                ):  # the model was removed, or its drive is away
                    if (tensor := _tensors.get(sample.tensor)) and not self._is_right(tensor, sample):
                        self.process.stop(Ending.WRONG)

    def _is_right(self, tensor: GpuTensor, sample: CSample) -> bool:
        rows, size = sample.tiles * GROUP, tensor.tile_bytes
        data = np.frombuffer(tensor.read(sample.first_tile * size, sample.tiles * size), np.uint8)
        form = msgspec.structs.replace(
            tensor.form, hadamard=msgspec.UNSET
        )  # the inputs are transformed already
        x, out = Activations(1, padded(tensor.columns)), Activations(1, rows)
        x.blocks.ravel()[:] = np.frombuffer(sample.inputs, np.uint8, x.blocks.size)
        self._checker.multiply(Matrices(Matrix(data, rows, x.width, form)), x, 1, out)
        self.rows_checked += rows
        settled = np.frombuffer(sample.results, np.float32, rows).clip(-(2.0**40), 2.0**40)
        return np.array_equal(settled, out.values[0])
