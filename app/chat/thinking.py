"""Turns the choice of how much to think into the variables that a model's template reads."""

import contextlib
from typing import Any

from app.chat.template import ChatTemplate
from app.chat.template_sandbox import TemplateRefusedError
from app.messages.chat import ChatCode
from app.messages.message import Message
from app.schema.completions import Dialogue
from app.schema.requests import Think

_SWITCHES = ("enable_thinking", "thinking")  # Qwen and GLM; Granite and DeepSeek
_LEVELS = ("reasoning_effort", "reasoning_strength")  # gpt-oss and Muse Glimmer, which cannot stop thinking
_EFFORTS = ("max", "xhigh", "high", "medium", "low", "minimal")


def thinking_choices(template: ChatTemplate) -> list[Think]:
    switch: list[Think] = ["off", "on"] if any(map(template.reads, _SWITCHES)) else []
    return [*switch[:1], "low", "medium", "high"] if any(map(template.reads, _LEVELS)) else switch


def thinking_variables(template: ChatTemplate, dialogue: Dialogue) -> dict[str, bool | str]:
    if not (think := dialogue.think):
        return {}
    variables: dict[str, bool | str] = {name: think != "off" for name in _SWITCHES if template.reads(name)}
    if think != "on":
        variables |= dict.fromkeys(filter(template.reads, _LEVELS), "low" if think == "off" else think)
    return variables


def with_accepted_effort(template: ChatTemplate, variables: dict[str, Any]) -> dict[str, Any]:
    """Qwen3.8's template refuses `high`, so such a word gives way to the nearest, and of two the higher."""
    if (asked := variables.get("reasoning_effort")) in _EFFORTS and template.reads("reasoning_effort"):
        for effort in sorted(_EFFORTS, key=lambda it: abs(_EFFORTS.index(it) - _EFFORTS.index(asked))):
            with contextlib.suppress(TemplateRefusedError):
                tried = variables | {"reasoning_effort": effort}
                template.render([{"role": "user", "content": "?"}], tried)
                return tried
    return variables


def unmet_thinking(template: ChatTemplate, dialogue: Dialogue) -> Message | None:
    """What to tell the user, if the template cannot do just what was asked."""
    if not (think := dialogue.think):
        return None
    has_switch, has_levels = any(map(template.reads, _SWITCHES)), any(map(template.reads, _LEVELS))
    if not has_switch and not has_levels:
        return ChatCode.NO_THINKING_SWITCH()
    if think == "off" and not has_switch:
        return ChatCode.THINKING_STAYS_ON()
    return ChatCode.NO_THINKING_LEVELS() if think not in ("on", "off") and not has_levels else None
