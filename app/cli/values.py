"""Turns the text of an argument into its value, for argparse."""

import argparse
import os
import re
from collections.abc import Callable

from app.cli.terminal import warn
from app.errors import PotluckError
from app.messages.config import ConfigCode
from app.typed import is_ambiguous, plain_number, typed_float, typed_path, unquote

NOT_UNICODE = re.compile("[\ud800-\udfff]")  # how Python keeps bytes that it could not decode


def word(text: str) -> str:
    return unquote(text).lower()


def unicode_text(text: str) -> str:
    if NOT_UNICODE.search(text):
        raise argparse.ArgumentTypeError("it is not valid Unicode; set the terminal's encoding to UTF-8")
    return text


def number(lowest: float, highest: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        if not lowest <= (value := typed_float(text)) <= highest:
            raise argparse.ArgumentTypeError(f"{text!r:.80} is not a number from {lowest} to {highest}")
        return value

    return parse


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        digits = unquote(text)
        # A count has no fraction, so the comma in `1,000` separates thousands.
        digits = digits.replace(",", "") if is_ambiguous(digits) else plain_number(digits)
        try:
            if lowest <= (value := int(digits)) <= highest:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"{text!r:.80} is not a whole number from {lowest} to {highest}")

    return parse


def size(flag: str) -> Callable[[str], int]:
    def parse(text: str) -> int:
        from app.config.likely_mistakes import unit_warning  # `--help` needs neither
        from app.config.settings import Settings, parse_amount

        try:
            amount = parse_amount(Settings.spelling(flag), text)
        except PotluckError as error:
            raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None
        if warning := unit_warning(f"--{flag}", text):
            warn(warning)
        return amount

    return parse


def path(text: str) -> str:
    """An empty one, as from a variable that was never set, would mean the current folder."""
    if not (found := typed_path(text)):
        raise argparse.ArgumentTypeError("the path is empty")
    return found


def absolute_path(path: str) -> str:
    """For the node, which has another working folder and is sent only Unicode."""
    absolute = os.path.realpath(path)  # `Path.resolve` raises for a loop of links
    if NOT_UNICODE.search(absolute):
        raise PotluckError(ConfigCode.NAME_NOT_UNICODE(path=absolute))
    return absolute
