"""Offering tools through a template, and finding the calls in a reply."""

import json

import pytest

from app.chat.calls import CallReader
from app.chat.dialects import dialect_of
from app.chat.language import Language
from app.chat.script import Script
from app.chat.template import ChatTemplate
from app.orders import Dialogue, ToolCall, Turn
from tests.checkpoints import byte_tokenizer

CALL = '{"name": "add", "arguments": {"a": "é"}}'
ADD = ToolCall("add", '{"a": "é"}')
GRANITE, HERMES, MISTRAL = "tools <|tool_call|>", "tools </tool_call>", "tools [TOOL_CALLS]"
LLAMA, QWEN = 'tools function name, "parameters"', "tools </tool_call> <parameter="
TOOLS = {"add": {"properties": {"a": {"type": "string"}, "b": {"type": "integer"}, "c": 1}}}
TAGGED = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in ("a1", "b1", ("c", "True")))


@pytest.mark.parametrize("step", [1, 5, 1000])
@pytest.mark.parametrize(
    ("template", "reply", "text", "calls"),
    [
        (GRANITE, f"<|tool_call|>[{CALL}, {CALL}]", "", [ADD, ADD]),
        (GRANITE, f" [{CALL}]\n", "", [ADD]),
        (GRANITE, f"<tool_call>[{CALL}] Done.", "Done.", [ADD]),
        (MISTRAL, '[TOOL_CALLS] [{"name": "add"}]', "", [ToolCall("add", "{}")]),
        (HERMES, "Let me see.\n" + f"<tool_call>\n{CALL}\n</tool_call>\n" * 2, "Let me see.", [ADD, ADD]),
        (HERMES, "<tool_call>" + json.dumps({"name": "add", "arguments": ADD.arguments}), "", [ADD]),
        (LLAMA, CALL.replace("arguments", "parameters"), "", [ADD]),
        (
            QWEN,
            dialect_of(QWEN).opening("add") + TAGGED + "</function>\n</tool_call>",
            "",
            [ToolCall("add", '{"a": "1", "b": 1, "c": true}')],
        ),
        *(
            (HERMES, reply, reply, [])
            for reply in (
                "a < b, and <tool ",
                f"Write {CALL} for that.",
                "[1, 2]",
                "<tool_call><function=add><parameter=a>1</function>",
                '{"name": "add", "age": 3}',
                "<tool_call>" + CALL[:-1],
                "<tool_call>" + CALL.replace("add", "unknown"),
                "<tool_call>" + CALL.replace('"é"', "NaN"),
                "<tool_call>" + CALL.replace("é", "\\ud800"),
            )
        ),
    ],
)
def test_calls_are_found_however_the_reply_is_cut_and_all_else_is_text(template, reply, text, calls, step):
    reader = CallReader(dialect_of(template), TOOLS)
    passed = "".join(reader.push(reply[at : at + step]) for at in range(0, len(reply), step))
    rest, found = reader.finish()
    assert (passed + rest, found) == (text, calls)


def test_plain_text_is_not_held_back():
    assert CallReader(dialect_of(GRANITE), TOOLS).push("It is [1] <|to") == "It is [1]"


@pytest.mark.parametrize("template", [GRANITE, HERMES, MISTRAL, LLAMA])
def test_a_dialect_reads_what_it_writes_and_what_follows_its_opening(template):
    dialect = dialect_of(template)
    for reply in (
        dialect.write([ADD], str),
        dialect.opening("add") + ADD.arguments + "}" + "]" * dialect.is_list,
    ):
        reader = CallReader(dialect, TOOLS)
        assert (reader.push(reply), reader.finish()) == ("", ("", [ADD]))


def test_templates_without_calls_that_can_be_read_have_no_dialect():
    assert not any(map(dialect_of, ["{{ messages }}", "{{ tools }}", HERMES + "<arg_key>"]))


def test_a_template_gets_calls_in_its_own_way():
    turns = [Turn("assistant", "", calls=[ADD]), Turn("tool", "3", answers="1")]
    plain = "{# tools <|tool_call|> #}{% for m in messages %}{{ m.role }}:{{ m.content }} {% endfor %}"
    aware = "{# tools </tool_call> 'tool' #}"
    aware += "{{ messages[0].tool_calls[0].function.arguments.a }} {{ messages[1] }}"
    assert [Script(Dialogue(turns), ChatTemplate(source, {})).write(str) for source in (plain, aware)] == [
        f"assistant:<|tool_call|>[{CALL}] tool_response:3 ",
        "é {'role': 'tool', 'content': '3', 'tool_call_id': '1'}",
    ]


def test_tools_and_their_results_cannot_spell_special_tokens():
    source = "{# </tool_call> #}<|turn|>{{ tools | tojson }}{{ messages | tojson }}"
    chat = json.dumps({"template": source, "special_tokens": {}, "stop_tokens": []})
    language, end = Language(byte_tokenizer().to_str().encode(), chat.encode(), 258), "<|end|>"
    turns = [Turn("assistant", end, end, [ToolCall(end, end, end)]), Turn("tool", end, answers=end)]
    tools = json.dumps([{"function": {"name": "add", "parameters": {end: [end]}}}])
    tokens = language.encode_written(Script(Dialogue(turns, tools), language.template).write)
    assert [token for token in tokens if token > 255] == [256] and language.decode(tokens).count(end) == 8
