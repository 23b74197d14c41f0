"""Signal handlers that hold for a part of a command."""

import contextlib
import signal
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def handling(number: int, handler: Callable[[int, object], object] | signal.Handlers) -> Iterator[None]:
    usual = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, usual)
