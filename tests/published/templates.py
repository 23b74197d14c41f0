"""Holds our prompts against transformers' for one published chat template.

Where transformers renders a history whole, our prompt must be the same. Where it fails or leaves something
out, ours must have it all.
"""

import copy
import json

from transformers.utils.chat_template_utils import render_jinja_template

from app.chat.template import ChatTemplate
from app.chat.tool_formats import tool_format_of
from app.config.chat_template import read_template
from app.schema.completions import ToolCall, Turn
from tests.support.histories import (
    ASKED,
    AWKWARD,
    SPECIAL_TOKENS,
    TOOLS,
    called,
    history,
    missing_from,
    prompt_for,
    result,
    said,
)

THOUGHTFUL = [ASKED, said("assistant", "Which room?", reasoning_content="Unclear."), said("user", "Hall.")]
SWITCHES = {"enable_thinking": (True, False), "thinking": (True, False), "reasoning_effort": ("low", "high")}


def _cases(has_tools):
    """Each is a name, the messages, and the options that the API and transformers have in common."""
    for words in ("u", "su", "suauau"):
        yield words, history(words), {}
    yield "thoughts", THOUGHTFUL, {}
    yield "no new turn", history("ua"), {"add_generation_prompt": False}
    for start in ("It is", "It is "):
        yield "continued", [ASKED, said("assistant", start)], {"continue_final_message": True}
    for name, values in SWITCHES.items():
        for value in values:
            yield f"{name} {value}", THOUGHTFUL, {"chat_template_kwargs": {name: value}}
    tools = {"tools": TOOLS} if has_tools else {}
    for words in ("u", "su", "uct", "uctau") if has_tools else ():
        yield f"tools {words}", history(words), tools
    yield "thoughts before a call", [ASKED, called("x", reasoning_content="A lamp."), result("x")], tools
    for name, messages in AWKWARD.items():
        yield name, messages, {}
        if has_tools:
            yield f"tools {name}", messages, tools


def _as_transformers_wants(source, messages, decode):
    """What its callers must do themselves: roles, ids, and arguments as objects."""
    messages, tool_format = copy.deepcopy(messages), tool_format_of(source)
    calls = [call for message in messages for call in message.get("tool_calls", ())]
    turn = Turn("assistant", "", calls=[ToolCall(call["function"]["name"], "", call["id"]) for call in calls])
    arranged = [c for t in (tool_format.arrange([turn], str) if tool_format else [turn]) for c in t.calls]
    ids = {call["id"]: ours.id for call, ours in zip(calls, arranged, strict=True)}
    for call in calls:
        call["id"], call["function"]["arguments"] = ids[call["id"]], decode(call["function"]["arguments"])
    for message in messages:
        message["role"] = {"developer": "system"}.get(message["role"], message["role"])
        message["content"] = message["content"] or ""
        if message["role"] == "tool":
            message["tool_call_id"] = ids.get(message["tool_call_id"], message["tool_call_id"])
            if ("<|start_of_role|>" in source or "<|tool|>" in source) and "'tool'" not in source:
                message["role"] = "tool_response"  # as Granite 3 and Phi-4-mini name it
    return messages


def _loosely(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def _theirs(source, messages, options):
    """None if transformers cannot render all of it."""
    options = {"add_generation_prompt": "continue_final_message" not in options} | options
    options |= options.pop("chat_template_kwargs", {})
    if any(m["role"] == "tool" for m in messages) and not (tool_format_of(source) or "tool" in source):
        return None  # it would print a role that the model does not know
    for decode in (_loosely, str):
        given = _as_transformers_wants(source, messages, decode)
        try:
            (prompt,), _ = render_jinja_template([given], chat_template=source, **SPECIAL_TOKENS, **options)
        except Exception:
            continue
        uses = sum(len(message.get("tool_calls", ())) for message in messages) + len(options.get("tools", ()))
        is_whole = not _lost(prompt, messages, options) and prompt.count("set_lamp") >= uses
        return prompt if is_whole else None
    return None


def _lost(prompt, messages, options):
    missing = missing_from(prompt, messages, options.get("tools", ()))
    return [text for text in missing if text.strip() not in prompt]


def check(path):
    source = read_template(path)
    template, has_tools = ChatTemplate(source, SPECIAL_TOKENS), bool(tool_format_of(source))
    same, adapted, faults = 0, 0, []
    for name, messages, options in _cases(has_tools):
        ours, theirs = prompt_for(template, messages, **options), _theirs(source, messages, options)
        if lost := _lost(ours, messages, options):
            faults.append(f"{name}: {lost} did not arrive")
        elif theirs is not None and ours != theirs:
            faults.append(f"{name}: differs from transformers'")
        same, adapted = same + (ours == theirs), adapted + (theirs is None)
    assert not faults, "; ".join(faults)
    assert same, "transformers renders nothing with it"
    return f"{same} prompts as transformers', {adapted} adapted" + ("" if has_tools else "; no tools")
