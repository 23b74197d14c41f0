"""Renders a model's chat template: here if that takes a moment, and otherwise in a worker.

A template is Python at work, which would hold up this PC's donor and its other replies.
"""

import contextlib
import functools
import gc
import json
import sys
import time
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

import jinja2
import psutil

from app.chat import template_sandbox
from app.chat.template_sandbox import LIMITS, TemplateLimitError, TemplateRefusedError
from app.engine.chat_config import MAX_TEMPLATE_BYTES
from app.errors import PotluckError
from app.host.worker import WorkerEndedError, WorkerPool
from app.jobs import Job
from app.messages.chat import ChatCode

_MOMENT_S, _MAX_GROWTH_BYTES = 0.05, 100 << 20  # for rendering in the node itself
# More time for a worker. Some templates look through all messages for each one.
_CPU_S_PER_MESSAGE, _CPU_S_PER_CHARACTER, _MAX_EXTRA_CPU_S = 0.01, 1e-5, 60.0
# The functions of these modules are short and called very often, so they are not traced line by line.
_LOOKUPS = frozenset((template_sandbox.__name__, "jinja2.sandbox", "jinja2.runtime"))
_workers = WorkerPool("templates", LIMITS, size=4)


class _OverdueError(BaseException):
    """No Exception, so that neither Jinja nor a filter can take it for a failure of the template."""


class _Watchdog:
    """Its trace function stops a rendering that takes more than a moment, or much memory."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._memory_limit = self._process.memory_info().rss + _MAX_GROWTH_BYTES
        self._deadline = time.thread_time() + _MOMENT_S
        self._next_look = 0.0

    def look(self, frame: FrameType, event: str, argument: Any) -> Any:
        if time.perf_counter() > self._next_look:
            self._next_look = time.perf_counter() + 0.001
            if time.thread_time() > self._deadline or self._process.memory_info().rss > self._memory_limit:
                sys.setprofile(self._resume)
                raise _OverdueError
        return None if event == "call" and frame.f_globals.get("__name__") in _LOOKUPS else self.look

    def _resume(self, frame: FrameType, event: str, argument: Any) -> None:
        """Python drops a trace function that raises, also where a finalizer swallows the error."""
        sys.setprofile(None)
        sys.settrace(self.look)


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self.source, self._special_tokens = source, dict(special_tokens)

    @functools.cached_property
    def _compiled(self) -> tuple[jinja2.Template, set[str]]:
        if len(self.source) > MAX_TEMPLATE_BYTES:
            raise TemplateLimitError
        return template_sandbox.compiled(self.source)

    def check(self) -> None:
        """Raises an error unless it is a template, and one for messages."""
        if not self.reads("messages"):
            raise PotluckError(ChatCode.NOT_A_TEMPLATE())

    def reads(self, variable: str) -> bool:
        return variable in self._compiled[1]

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any] = {}) -> str:
        """Unless the variables say otherwise, the prompt for the assistant's next turn, without tools."""
        usual = {"add_generation_prompt": True, "tools": None, "documents": None}
        variables = {**self._special_tokens, **usual, **variables, "messages": messages}
        with contextlib.suppress(_OverdueError):
            return self._render_here(variables)
        return self._render_in_worker(variables)

    def _render_here(self, variables: Mapping[str, Any]) -> str:
        template, tracer = self._compiled[0], sys.gettrace()
        # A collection would use up the moment, and the watchdog would then stop other code's finalizers.
        if was_collecting := gc.isenabled():
            gc.disable()
        try:
            sys.settrace(_Watchdog().look)
            return template_sandbox.run(template, variables)
        finally:
            sys.settrace(tracer)
            if was_collecting:
                gc.enable()

    def _render_in_worker(self, variables: Mapping[str, Any]) -> str:
        request = json.dumps([self.source, variables])
        extra_s = _CPU_S_PER_MESSAGE * len(variables["messages"]) + _CPU_S_PER_CHARACTER * len(request)
        try:
            with _workers.lend() as worker:
                answer = worker.ask(request, str, Job(), min(extra_s, _MAX_EXTRA_CPU_S))
        except WorkerEndedError:
            raise TemplateLimitError from None
        except PotluckError as error:
            is_refusal = error.message.code is ChatCode.TEMPLATE_FAILED
            raise TemplateRefusedError(error.message) if is_refusal else error from None
        return str(json.loads(answer))
