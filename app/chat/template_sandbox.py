"""Compiles and runs a chat template as transformers does. The template may be hostile."""

import datetime
import functools
import json
from collections.abc import Mapping
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from app.errors import PotluckError
from app.host.worker import Limits
from app.messages.chat import ChatCode
from app.schema.requests import MAX_TEXT_CHARACTERS

LIMITS = Limits(cpu_s=5, memory=500 << 20, wall_s=600)  # of a worker, for a short request
_MAX_RESULT = 2 * MAX_TEXT_CHARACTERS
# These make a result of any size from one small number, in a single step.
_INFLATING_FILTERS = ("center", "wordwrap", "batch", "slice", "format", "pprint")
_INFLATING_METHODS = ("center", "ljust", "rjust", "zfill", "expandtabs", "to_bytes")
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


@functools.lru_cache(maxsize=4)
def compiled(source: str) -> tuple[jinja2.Template, set[str]]:
    """With the names of the variables that it reads."""
    sandbox = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, jinja2.ext.loopcontrols]
    )
    for name in _INFLATING_FILTERS:
        del sandbox.filters[name]
    del sandbox.globals["lipsum"]
    sandbox.filters["tojson"] = _to_json
    sandbox.globals["raise_exception"] = _refuse
    sandbox.globals["strftime_now"] = lambda pattern: datetime.datetime.now().strftime(pattern)
    try:
        tree = sandbox.parse(source)
        names = {node.name for node in tree.find_all(jinja2.nodes.Name) if node.ctx == "load"}
        return sandbox.from_string(tree), names
    except Exception as error:
        raise PotluckError(ChatCode.TEMPLATE_INVALID(reason=str(error)[:200])) from None


def run(template: jinja2.Template, variables: Mapping[str, Any]) -> str:
    """The caller limits its time and memory."""
    try:
        text = template.render(variables)
    except TemplateLimitError:
        raise
    except Exception as error:
        raise TemplateRefusedError(ChatCode.TEMPLATE_FAILED(reason=str(error)[:200])) from None
    if len(text) > _MAX_RESULT:
        raise TemplateLimitError
    return text


def render_in_worker(request: str) -> str:
    """Both ways in Python's own JSON, which carries NaN and half a surrogate pair as clients sent them."""
    source, variables = json.loads(request)
    return json.dumps(run(compiled(source)[0], variables))
