"""Histories and templates. Each small template here has the habits of some published ones."""

import pytest

from app.chat.prompt import ChatPrompt
from app.chat.template import ChatTemplate
from app.chat.thinking import unmet_thinking
from app.errors import PotluckError
from app.messages.chat import ChatCode
from app.schema.completions import Dialogue, Turn
from tests.support.histories import (
    ASKED,
    AWKWARD,
    TOOLS,
    called,
    history,
    missing_from,
    prompt_for,
    result,
    said,
)

OPEN = "{{ '>' if add_generation_prompt }}"
SHOW = "[{{ m.role }}:{{ m.content }}]"
CALLS = "{% for c in m.tool_calls %}<{{ c.function.name }} {{ c.function.arguments | tojson }}>{% endfor %}"
LISTED = "{{ tools | tojson if tools }}"


def each(body, signs="", before="", over="messages"):
    return "{# " + signs + " #}" + before + "{% for m in " + over + " %}" + body + "{% endfor %}" + OPEN


def refuse(condition):
    return "{% if " + condition + " %}{{ raise_exception('No') }}{% endif %}"


TEMPLATES = {
    "any role": each(SHOW),
    # gpt-oss
    "first system": each(
        "{% if m.role != 'system' or loop.first %}"
        + SHOW
        + "{% endif %}"
        + CALLS
        + refuse("m.role == 'tool' and not (loop.previtem and loop.previtem.tool_calls)"),
        "<|channel|> functions.",
        LISTED,
    ),
    # DeepSeek R1
    "last system": each(
        "{% if m.role != 'system' %}" + SHOW + "{% endif %}",
        before="{{ (messages | selectattr('role', 'eq', 'system') | list or [{}])[-1].content }}",
    ),
    # Qwen3.5
    "strict": each(
        refuse("m.role == 'system' and not loop.first")
        + SHOW
        + "{% for c in m.tool_calls %}<{{ c.function.name }}"
        "{% for k, v in c.function.arguments | items %} {{ k }}={{ v }}{% endfor %}>{% endfor %}",
        "<tool_call> <parameter= 'tool'",
        LISTED + refuse("'user' not in messages | map(attribute='role')"),
    ),
    # Mistral Nemo
    "alternating": each(
        refuse("m.role == 'system'")
        + refuse("m.role == 'tool' and m.tool_call_id | length != 9")
        + "{% if m.tool_calls %}"
        + CALLS
        + "{% else %}"
        "{{ system if loop.last and m.role == 'user' }}" + SHOW + "{% endif %}",
        "[TOOL_CALLS]",
        LISTED + "{% set system = messages[0].content if messages[0].role == 'system' %}"
        "{% set rest = messages[1:] if messages[0].role == 'system' else messages %}"
        "{% for m in rest if m.role != 'tool' and not m.tool_calls %}"
        + refuse("m.role != loop.cycle('user', 'assistant')")
        + "{% endfor %}",
        over="rest",
    ),
    # Mixtral's first
    "no system": each(refuse("m.role != loop.cycle('user', 'assistant')") + SHOW),
    "no results": each(
        "{% if m.role in ['user', 'assistant'] %}" + SHOW + CALLS + "{% endif %}", "</tool_call>", LISTED
    ),
    "nothing empty": each(refuse("not m.content") + SHOW),
    "last message": each(SHOW, over="messages[-1:]"),
    # Hermes's for tools
    "needs tools": each(
        SHOW + CALLS, "</tool_call> 'tool'", "{% for t in tools %}{{ t | tojson }}{% endfor %}"
    ),
}
COMPILED = {name: ChatTemplate(source, {}) for name, source in TEMPLATES.items()}


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_message_is_lost_or_refused_for_its_order(name):
    tools = TOOLS if "tools" in TEMPLATES[name] else []
    for messages in AWKWARD.values():
        prompt = prompt_for(COMPILED[name], messages, tools=tools)
        assert not missing_from(prompt, messages, tools) and prompt.endswith(">"), messages


@pytest.mark.parametrize("name", ["first system", "strict", "alternating", "no system", "no results"])
def test_a_long_history_is_rendered_only_a_few_times_and_gets_the_same_rewrites(name, monkeypatch):
    template, sizes = ChatTemplate(TEMPLATES[name], {}), []
    render = template.render
    template.render = lambda messages, *more: sizes.append(len(messages)) or render(messages, *more)
    messages = history("ssu" + "ctCtau" * 20 + "uas" + "uctcta" * 20 + "u")
    prompt = prompt_for(template, messages)
    assert not missing_from(prompt, messages) and sum(size > 60 for size in sizes) <= 4
    monkeypatch.setattr("app.chat.prompt._SHORT_HISTORY", len(messages))
    assert prompt_for(template, messages) == prompt


def test_what_only_a_long_history_shows_is_found_too():
    messages = history("ua" * 20 + "u")
    assert not missing_from(prompt_for(each(SHOW, over="messages[-30:]"), messages), messages)


CALL = '<set_lamp {"room": "room-id1"}>'


@pytest.mark.parametrize(
    ("name", "words", "expected"),
    [
        ("any role", "assuu", "[assistant:0][system:1][system:2][user:3][user:4]"),
        ("any role", "ut", "[user:0][user:<tool_response>\nResult lost.\n</tool_response>]"),
        ("first system", "sduu", "[system:0+1][user:2][user:3]"),
        ("last system", "suasu", "0+3[user:1][assistant:2][user:4]"),
        ("strict", "usuu", "[system:1][user:0][user:2][user:3]"),
        ("strict", "suas", "[system:0][user:1][assistant:2][user:3]"),
        ("alternating", "suu", "0[user:1+2]"),
        ("alternating", "au", "[user:][assistant:0][user:1]"),
        ("alternating", "uctu", f"[user:0]{CALL}[tool:Result id1.][assistant:][user:3]"),
        ("alternating", "uCt", f"[user:0][assistant:Remark 1.]{CALL}[tool:Result id1.]"),
        ("alternating", "uCta", f"[user:0]{CALL}[tool:Result id1.][assistant:Remark 1.+3]"),
        ("no system", "suau", "[user:0+1][assistant:2][user:3]"),
        (
            "no results",
            "uct",
            f"[user:0][assistant:]{CALL}[user:<tool_response>\nResult id1.\n</tool_response>]",
        ),
        ("last message", "uau", "[user:User: 0+Assistant: 1+User: 2]"),
    ],
)
def test_a_history_is_changed_only_as_far_as_the_template_needs(name, words, expected):
    messages = history(words)
    for number, message in enumerate(messages):
        message["content"] = message["content"] and message["content"].replace(f"Text {number}.", str(number))
    assert prompt_for(COMPILED[name], messages).replace("\n\n", "+") == expected + ">"


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("", ""),
        ("null", ""),
        ('{"room": "ha', ' arguments={"room": "ha'),
        ('"{\\"a\\": 1}"', " a=1"),
        ({"a": 1}, " a=1"),
    ],
)
def test_a_chat_goes_on_after_a_call_with_odd_arguments(arguments, shown):
    messages = [ASKED, called("x", arguments=arguments), result("x")]
    assert f"<set_lamp{shown}>" in prompt_for(COMPILED["strict"], messages)


def test_a_template_that_shows_no_message_or_takes_none_is_an_error():
    for source, code in (("Hi", ChatCode.TEMPLATE_LOSES_TEXT), (refuse("true"), ChatCode.TEMPLATE_FAILED)):
        with pytest.raises(PotluckError) as caught:
            prompt_for(source, [ASKED])
        assert caught.value.message.code is code


def test_other_clients_forms_of_a_history_give_the_same_prompt():
    usual = [ASKED, called("x", reasoning_content="Hm."), result("x"), said("assistant", "No.")]
    function = usual[1]["tool_calls"][0]["function"]
    source = each(SHOW + CALLS + "{{ m.reasoning_content }}", "'tool'")
    for call in (
        {"function_call": function, "reasoning": "Hm."},
        {"tool_calls": [{"function": function, "index": 0}], "thinking": "Hm.", "reasoning": None},
        {"tool_calls": [{"function": function}], "content": [{"type": "thinking", "thinking": "Hm."}]},
        {"function_call": function, "content": [{"type": "reasoning", "reasoning": "Hm."}]},
        {"function_call": function, "content": [{"type": "thinking", "thinking": [{"text": "Hm."}]}]},
    ):
        other = [
            said("user", [{"type": "input_text", "text": ASKED["content"], "cache_control": {}}], id=7),
            said("assistant", None, images=[], audio=None) | call,
            said("function", ["Result x."], name="set_lamp"),
            said("assistant", None, refusal="No.", tool_calls=[], annotations=[{}]),
        ]
        assert prompt_for(source, other) == prompt_for(source, usual)


def test_results_without_ids_answer_the_open_calls():
    source = each("{{ m.tool_call_id }}{{ m.content }}" + CALLS, "'tool'")
    messages = [called("x", "y"), said("tool", " first "), said("tool", " second")]
    assert "x first y second" in prompt_for(source, messages)


@pytest.mark.parametrize(
    ("source", "start", "ending"),
    [
        (TEMPLATES["any role"], "It is ", "[assistant:It is "),
        (TEMPLATES["any role"], "", "[assistant:"),
        (each("[{{ m.content | trim }}]"), "It is ", "[It is"),
        (TEMPLATES["alternating"], "Light", "[assistant:Light"),
        (TEMPLATES["last system"], "Light", "[assistant:Light"),
    ],
)
def test_a_last_reply_is_continued(source, start, ending):
    messages = [*history("ss"), ASKED, said("assistant", start)]
    prompt = prompt_for(source, messages, continue_final_message=True, add_generation_prompt=False)
    assert prompt.endswith(ending) and not missing_from(prompt, messages[:-1])
    assert prompt == prompt_for(source, [*messages[:-1], messages[-1] | {"prefix": True}])
    assert prompt_for(source, messages, add_generation_prompt=False) + ">" == prompt_for(source, messages)


def test_an_empty_reply_is_continued_although_other_empty_messages_are_left_out():
    messages = [said("system", ""), ASKED, said("assistant", "")]
    prompt = prompt_for(TEMPLATES["nothing empty"], messages, continue_final_message=True)
    assert prompt == "[user:Light, please.][assistant:"


SWITCHES = "{{ messages[0].content }}|{{ enable_thinking }}|{{ thinking }}|{{ reasoning_effort }}"


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({}, "||"),
        ({"reasoning_effort": "minimal"}, "True|True|minimal"),
        ({"reasoning_effort": "none"}, "False|False|none"),
        ({"reasoning": {"effort": "high"}}, "True|True|high"),
        ({"think": True}, "True|True|"),
        ({"thinking": {"type": "disabled"}}, "False|False|low"),
        ({"enable_thinking": False}, "False|False|low"),
        ({"thinking_budget": 0}, "False|False|low"),
        ({"reasoning": {"max_tokens": 0}}, "False|False|low"),
        ({"chat_template_kwargs": {"enable_thinking": False, "other": 1}}, "False||"),
        ({"reasoning_effort": "low", "chat_template_kwargs": {"thinking": False}}, "True|False|low"),
    ],
)
def test_thinking_switches_reach_the_template(options, seen):
    assert prompt_for(SWITCHES, [said("user", "Hi")], **options) == f"Hi|{seen}"


@pytest.mark.parametrize(
    ("asked", "seen"), [("high", "xhigh"), ("max", "xhigh"), ("medium", "medium"), ("minimal", "low")]
)
def test_an_effort_that_the_template_refuses_gives_way_to_the_nearest(asked, seen):
    source = "{{ raise_exception('No') if reasoning_effort not in ('xhigh', 'medium', 'low') }}" + SWITCHES
    assert prompt_for(source, [said("user", "Hi")], reasoning_effort=asked) == f"Hi|True|True|{seen}"


@pytest.mark.parametrize(
    ("source", "think", "code"),
    [
        ("{{ enable_thinking }}", "off", None),
        ("{{ reasoning_effort }}", "high", None),
        ("{{ reasoning_effort }}", "on", None),
        ("{{ reasoning_effort }}", "off", ChatCode.THINKING_STAYS_ON),
        ("{{ thinking }}", "low", ChatCode.NO_THINKING_LEVELS),
        ("enable_thinking {{ messages[0].thinking }}", "on", ChatCode.NO_THINKING_SWITCH),
    ],
)
def test_thinking_that_the_template_cannot_give_is_named(source, think, code):
    assert unmet_thinking(ChatTemplate(source, {}), Dialogue([], think=think)) == (code and code())


def test_rewritten_texts_and_variables_are_quoted():
    turns = [Turn("system", "a"), Turn("tool", "a"), Turn("user", "a")]
    dialogue = Dialogue(turns, template_variables='{"note": ["a"]}')
    prompt = ChatPrompt(dialogue, ChatTemplate("{{ note[0] }}" + TEMPLATES["no system"], {}))
    assert prompt.write(lambda text: "«a»" if text == "a" else text).count("«a»") == 4
