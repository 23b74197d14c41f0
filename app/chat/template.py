"""Renders a model's chat template as transformers does. The template may be hostile."""

import datetime
import functools
import json
import sys
import time
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import psutil
from jinja2.sandbox import ImmutableSandboxedEnvironment

from app.engine.chat_config import MAX_TEMPLATE_BYTES
from app.errors import PotluckError
from app.messages.chat import ChatCode
from app.schema.requests import MAX_TEXT_CHARACTERS

_MAX_CPU_S = 3.0
# Some templates look through all messages for each one, so a long history gets more time.
_CPU_S_PER_MESSAGE, _MAX_EXTRA_CPU_S = 0.01, 30.0
_MAX_GROWTH_BYTES = 200 << 20
_MAX_RESULT = 2 * MAX_TEXT_CHARACTERS
# These make a result of any size from one small number, in a single step.
_INFLATING_FILTERS = ("center", "wordwrap", "batch", "slice", "format", "pprint")
_INFLATING_METHODS = ("center", "ljust", "rjust", "zfill", "expandtabs", "to_bytes")
# The functions of these modules are short and called very often, so they are not traced line by line.
_LOOKUPS = frozenset((__name__, "jinja2.sandbox", "jinja2.runtime"))
_DICT_ATTRIBUTES = frozenset(dir(dict))


class TemplateLimitError(PotluckError):
    def __init__(self) -> None:
        super().__init__(ChatCode.TEMPLATE_OVER_LIMIT())


class TemplateRefusedError(PotluckError):
    """The template raised an error, which it might not for other messages."""


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks text for training, and renders as its content."""

    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: jinja2.runtime.Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(x) if isinstance(x, str | list | tuple) else abs(x) for x in (left, right)]
        if max(sizes) > 64 if operator == "**" else sizes[0] * sizes[1] > _MAX_RESULT:
            raise TemplateLimitError
        return super().call_binop(context, operator, left, right)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Jinja finds `message.role` only after an exception, which is most of the time of a long history."""
        if type(obj) is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _INFLATING_METHODS and super().is_safe_attribute(obj, attr, value)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Jinja's own escapes HTML, which a model was not trained on."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent and min(indent, 16), **options)


class _Watchdog:
    """Its trace function stops the rendering when it takes too much time or memory."""

    def __init__(self, cpu_s: float) -> None:
        self._process = psutil.Process()
        self._memory_limit = self._process.memory_info().rss + _MAX_GROWTH_BYTES
        self._deadline = time.thread_time() + cpu_s
        self._next_look = 0.0

    def look(self, frame: FrameType, event: str, argument: Any) -> Any:
        if time.perf_counter() > self._next_look:
            if time.thread_time() > self._deadline or self._process.memory_info().rss > self._memory_limit:
                raise TemplateLimitError
            self._next_look = time.perf_counter() + 0.001
        return None if event == "call" and frame.f_globals.get("__name__") in _LOOKUPS else self.look


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        self.source, self._special_tokens = source, dict(special_tokens)

    @functools.cached_property
    def _compiled(self) -> tuple[jinja2.Template, set[str]]:
        """With the names of the variables that it reads."""
        if len(self.source) > MAX_TEMPLATE_BYTES:
            raise TemplateLimitError
        extensions = [_Generation, jinja2.ext.loopcontrols]
        sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        for name in _INFLATING_FILTERS:
            del sandbox.filters[name]
        del sandbox.globals["lipsum"]
        sandbox.filters["tojson"] = _to_json
        sandbox.globals["raise_exception"] = _refuse
        sandbox.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)
        try:
            tree = sandbox.parse(self.source)
            names = {node.name for node in tree.find_all(jinja2.nodes.Name) if node.ctx == "load"}
            return sandbox.from_string(tree), names
        except Exception as error:
            raise PotluckError(ChatCode.TEMPLATE_INVALID(reason=str(error)[:200])) from None

    def check(self) -> None:
        """Raises an error unless it is a template, and one for messages."""
        if not self.reads("messages"):
            raise PotluckError(ChatCode.NOT_A_TEMPLATE())

    def reads(self, variable: str) -> bool:
        return variable in self._compiled[1]

    def render(self, messages: Sequence[Mapping[str, Any]], variables: Mapping[str, Any] = {}) -> str:
        """Unless the variables say otherwise, the prompt for the assistant's next turn, without tools."""
        usual = {"add_generation_prompt": True, "tools": None, "documents": None}
        template, tracer = self._compiled[0], sys.gettrace()
        cpu_s = _MAX_CPU_S + min(_CPU_S_PER_MESSAGE * len(messages), _MAX_EXTRA_CPU_S)
        try:
            sys.settrace(_Watchdog(cpu_s).look)
            text = template.render({**self._special_tokens, **usual, **variables, "messages": messages})
        except TemplateLimitError:
            raise
        except Exception as error:
            raise TemplateRefusedError(ChatCode.TEMPLATE_FAILED(reason=str(error)[:200])) from None
        finally:
            sys.settrace(tracer)
        if len(text) > _MAX_RESULT:
            raise TemplateLimitError
        return text
