"""Where the tensors of a model file begin and end, so that equal tensors give equal chunks."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from app.engine.checkpoint import read_header
from app.errors import PotluckError

_SMALLEST_EXPERT_BYTES = 1 << 16
_MAX_GGUF_VALUES = 3_000_000  # a vocabulary of 260,000 tokens takes half of that


def tensor_edges(path: Path) -> list[int]:
    """Offsets, in order. A file that is neither safetensors nor GGUF has none."""
    edges: set[int] = set()
    try:
        for start, size, shape in _tensors(path):
            # A tensor of three dimensions is a stack of experts, which are cut apart.
            pieces = (
                shape[0] if len(shape) == 3 and shape[0] and size // shape[0] >= _SMALLEST_EXPERT_BYTES else 1
            )
            edges.update(start + size * piece // pieces for piece in range(pieces + 1))
    except (PotluckError, ValueError, KeyError, IndexError, OverflowError):
        return []  # whatever it is, it can still be shared as it is
    return sorted(edges)


def _read_gguf(path: Path) -> Any:
    """The package's reader believes any count in a header, and goes on reading past the end of the file."""
    from gguf import GGUFReader  # slow to import

    size, reads = path.stat().st_size, itertools.count()

    class BoundedReader(GGUFReader):
        def _get(self, offset: int, *arguments: Any, **options: Any) -> Any:
            if offset >= size or next(reads) > _MAX_GGUF_VALUES:
                raise ValueError("the header is damaged")
            return super()._get(offset, *arguments, **options)

    return BoundedReader(path)


def _tensors(path: Path) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    if path.suffix.lower() == ".safetensors":
        for stored in read_header(path).values():
            yield stored.offset, stored.size, stored.shape
    elif path.suffix.lower() == ".gguf":
        for tensor in _read_gguf(path).tensors:
            yield int(tensor.data_offset), int(tensor.n_bytes), tuple(map(int, reversed(tensor.shape)))
