"""How weights are stored. docs/arithmetic.md has the byte layout."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, UnsetType

GROUP = 32
_HEADER_BYTES = 4  # of a row
# For each way of storing scales: its number in C, the bits that go with it, and a row's bytes in a group.
_SCALINGS: dict[str | UnsetType, tuple[int, tuple[int, ...], int]] = {
    UNSET: (0, (4, 5, 6, 8, 32), 2),
    "powers": (1, (4,), 1),
    "wide": (2, (2,), 0),
    "offsets": (3, (4, 5), 2),
    "sixteens": (4, (6,), 2),
}


def padded(count: int, step: int = GROUP) -> int:
    return -(-count // step) * step


class WeightFormat(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A weight is `scale * table[code] - offset`. Unless `scaling` says otherwise, a scale is a float16."""

    bits: Literal[2, 4, 5, 6, 8, 32]  # 32 is plain float32
    group: Literal[32] = 32
    table: tuple[Annotated[int, msgspec.Meta(ge=-32, le=31)], ...] = ()
    scaling: Literal["powers", "wide", "offsets", "sixteens"] | UnsetType = UNSET
    span: Annotated[int, msgspec.Meta(ge=1, le=1 << 16)] | UnsetType = UNSET  # groups that share a header

    def __post_init__(self) -> None:
        is_tabled = self.bits == 4 and self.scaling != "offsets"
        if len(self.table) != 16 * is_tabled or list(self.table) != sorted(self.table):
            raise ValueError("4-bit codes, and no others, need a table of 16 ascending values")
        if self.bits not in _SCALINGS[self.scaling][1] or bool(self.span) != (self.scaling_number >= 2):
            raise ValueError("these bits, scaling and span do not go together")

    @property
    def scaling_number(self) -> int:
        return _SCALINGS[self.scaling][0]

    def bytes_for(self, rows: int, columns: int) -> int:
        if self.bits == 32:
            return rows * padded(columns) * 4
        groups = padded(columns) // GROUP
        headers = -(-groups // self.span) if self.span else 0
        return padded(rows) * (
            groups * (_SCALINGS[self.scaling][2] + 4 * self.bits) + headers * _HEADER_BYTES
        )


FORMATS = {
    "f32": WeightFormat(32),
    "q8": WeightFormat(8),
    "q6": WeightFormat(6),
    "q5": WeightFormat(5),
    "q4": WeightFormat(4, table=(-32, -26, -21, -16, -12, -9, -6, -3, 0, 3, 6, 10, 14, 18, 23, 29)),
    # The rest are never rounded to. They carry what a checkpoint has already quantized.
    "ternary": WeightFormat(2, scaling="wide", span=1 << 16),
    "tq": WeightFormat(2, scaling="wide", span=8),
    "mxfp4": WeightFormat(
        4, table=(-12, -8, -6, -4, -3, -2, -1, 0, 0, 1, 2, 3, 4, 6, 8, 12), scaling="powers"
    ),
    "q4_0": WeightFormat(4, table=tuple(range(-8, 8))),
    "q4_k": WeightFormat(4, scaling="offsets", span=8),
    "q5_k": WeightFormat(5, scaling="offsets", span=8),
    "q6_k": WeightFormat(6, scaling="sixteens", span=8),
}
