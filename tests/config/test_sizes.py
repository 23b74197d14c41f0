"""Sizes and rates as people write them."""

import pytest

from app.errors import PotluckError
from app.messages.config import ConfigCode
from app.sizes import format_size, parse_rate, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("0", 0),
        ("500MB", 5 * 10**8),
        ("1.5 GiB", 3 << 29),
        ("2g", 2 * 10**9),
        (" 1,5 gb ", 15 * 10**8),
        ("12 b", 12),
        (".5k", 500),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "lots", "1e9", "5 XB", "1,500 MB", "9" * 19 + "TB", "nan"])
def test_what_is_no_size(text):
    with pytest.raises(PotluckError):
        parse_size(text)


def test_sizes_are_shown_in_three_digits():
    assert list(map(format_size, [0, 999, 999_400, 999_600, 1_421_000_000])) == [
        "0 B",
        "999 B",
        "999 kB",
        "1 MB",
        "1.42 GB",
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("8 gb", "8G", "8,0 GB", "8.GB", "8 Gigabytes", "8 gigs", "8 GByte", "8기가", "8000MB", "8 000 MB"),
        *('"8 GB"', "' 8GB '", "“8 GB”", "8\u00a0GB", "\ufeff8GB\r\n", "\u202a8GB\u200b"),
        *("8,000,000,000", "8.000.000.000", "8_000_000_000", "8'000'000 kB", "8000000000 bytes"),
    ],
)
def test_eight_gigabytes_however_they_are_written(text):
    assert parse_size(text) == 8 * 10**9


def test_one_point_is_decimal_and_one_comma_before_three_digits_is_refused():
    assert (parse_size("1.500 MB"), parse_size("0,500 MB")) == (1_500_000, 500_000)
    with pytest.raises(PotluckError) as refusal:
        parse_size("1,500 MB")
    assert refusal.value.message.code is ConfigCode.AMBIGUOUS_COMMA


@pytest.mark.parametrize(
    "text", ["1 5 GB", "1,5,0", "1.000,5 MB", "8 GB 4", "8²", "8 Gbit", "50%", ".", "9" * 9999]
)
def test_a_garbled_size_is_not_guessed_at(text):
    with pytest.raises(PotluckError) as refusal:
        parse_size(text)
    assert refusal.value.message.code is ConfigCode.NOT_A_SIZE


@pytest.mark.parametrize("text", ["2MB", "2 MB/s", "2mb/S", "2 MBps", "16 Mbps", "16Mbit/s", "'16 mbit'"])
def test_rates(text):
    assert parse_rate(text) == 2 * 10**6
