"""Keeps the PC from idle sleep, and macOS from slowing the app, while a reply is being computed."""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterator

_SHORT_S = 1.0  # most replies end before it is worth asking the system
_APPNOPE = threading.Lock()  # it changes the signature of a shared function for each call
log = logging.getLogger(__name__)


@contextlib.contextmanager
def without_app_nap() -> Iterator[None]:
    """macOS slows an app whose window is out of sight. Not for the GUI thread, whose loop frees the token."""
    activity = contextlib.ExitStack()
    if sys.platform == "darwin":
        import appnope

        with _APPNOPE:
            activity.enter_context(appnope.nope_scope(reason="Potluck is working"))
    try:
        yield
    finally:
        with _APPNOPE:
            activity.close()


class Awake:
    """The system is asked on a thread of its own, so that no reply waits for it."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._holds = 0
        self._watching = False

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        with self._condition:
            self._holds += 1
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, name="awake", daemon=True).start()
        try:
            yield
        finally:
            with self._condition:
                self._holds -= 1
                self._condition.notify()

    def _ends_within(self, seconds: float | None) -> bool:
        with self._condition:
            ended = self._condition.wait_for(lambda: not self._holds, seconds)
            self._watching = not ended
            return ended

    def _watch(self) -> None:
        if self._ends_within(_SHORT_S):
            return
        with contextlib.ExitStack() as request:
            try:
                from wakepy import keep  # slow to import

                request.enter_context(without_app_nap())
                request.enter_context(keep.running(on_fail="pass"))
            except Exception as error:  # a desktop's quirk must not stop a reply
                log.warning("cannot keep the PC awake: %r", error)
            self._ends_within(None)
