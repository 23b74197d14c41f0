"""How weights are stored. docs/arithmetic.md has the byte layout."""

from typing import Annotated, Literal

import msgspec

GROUP = 32


def padded(count: int, step: int = GROUP) -> int:
    return -(-count // step) * step


class WeightFormat(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A weight is `scale * table[code]`. Above 4 bits the table is `code - 2 ** (bits - 1)`."""

    bits: Literal[4, 5, 6, 8, 32]  # 32 is plain float32
    group: Literal[32] = 32
    table: tuple[Annotated[int, msgspec.Meta(ge=-32, le=31)], ...] = ()

    def __post_init__(self) -> None:
        if len(self.table) != (16 if self.bits == 4 else 0) or list(self.table) != sorted(self.table):
            raise ValueError("4-bit codes, and no others, need a table of 16 ascending values")

    def bytes_for(self, rows: int, columns: int) -> int:
        if self.bits == 32:
            return rows * padded(columns) * 4
        return padded(rows) * padded(columns) // GROUP * (2 + 4 * self.bits)


FORMATS = {
    "f32": WeightFormat(32),
    "q8": WeightFormat(8),
    "q6": WeightFormat(6),
    "q5": WeightFormat(5),
    "q4": WeightFormat(4, table=(-32, -26, -21, -16, -12, -9, -6, -3, 0, 3, 6, 10, 14, 18, 23, 29)),
}
