"""Where the tensors of a model file begin and end, so that equal tensors give equal chunks."""

from collections.abc import Iterator
from pathlib import Path

from app.engine.checkpoints.safetensors import read_header
from app.engine.checkpoints.stored import FileBlob
from app.errors import PotluckError

_SMALLEST_EXPERT_BYTES = 1 << 16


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
    except PotluckError:
        return []  # whatever it is, it can still be shared as it is
    return sorted(edges)


def _tensors(path: Path) -> Iterator[tuple[int, int, tuple[int, ...]]]:
    if path.suffix.lower() == ".safetensors":
        for stored in read_header(FileBlob(path)).values():
            yield stored.span.offset, stored.span.size, stored.shape
    elif path.suffix.lower() == ".gguf":
        from app.engine.checkpoints import gguf_header  # slow to import

        for entry in gguf_header.read_header(FileBlob(path)).entries:
            yield entry.span.offset, entry.span.size, entry.shape
