import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.parsers import PARSERS, parse_any

edits = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=5)), max_size=4)


@settings(max_examples=300)
@given(edits=edits)
def test_a_damaged_input_gives_only_our_own_error(edits):
    """Each example goes to every parser, since making one costs more than parsing it."""
    for number, (parse, data) in enumerate(PARSERS):
        if not edits:
            parse(data)
        for place, length, replacement in edits:
            start = int(place * len(data))
            data = data[:start] + replacement + data[start + length :]
        parse_any(bytes([number]) + data)


@pytest.mark.parametrize("number", range(len(PARSERS)))
@pytest.mark.parametrize(
    "data",
    [
        b"\xdd\xff\xff\xff\xff",
        b"\x81\xa8holdings\xdd\x7f\xff\xff\xff",
        b"\x81\xa1x" * 99999,
        b'{"x":' + b"[" * 99999,
        b"\xff" * 9,
    ],
    ids=["long array", "long field", "deep map", "deep list", "long frame"],
)
def test_an_announced_length_or_depth_costs_no_memory(number, data):
    tracemalloc.start()
    try:
        parse_any(bytes([number]) + data)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
