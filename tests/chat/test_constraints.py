"""Constrained replies from random logits, in each family's form, held against an independent validator."""

import json

import jsonschema
import msgspec
import numpy as np
import pytest

from app.chat.complete import Completion
from app.chat.schemas import find_fault, loosened, tidied
from app.chat.tokenizer import ChatTokenizer
from app.chat.tool_formats import _FORMATS, tool_format_of
from app.chat.tool_parser import ToolCallParser
from app.engine.chat_config import ChatFile
from app.engine.drafting.guesser import Guesser
from app.engine.kernels.operations import Kernels
from app.errors import InputError
from app.jobs import Job
from app.schema.completions import CompletionRequest, Dialogue, Turn
from app.schema.requests import Sampling
from tests.support.checkpoints import byte_tokenizer
from tests.support.schemas import SCHEMAS, closed

END = 257
LAMP = {
    "type": "object",
    "properties": {
        "room": {"type": "string"},
        "colour": {"type": "string", "enum": ["red", "red and blue"]},
        "level": {"type": "integer", "minimum": 0, "maximum": 99},
        "code": {"type": "string", "pattern": "^[a-c]{2}$"},
        "times": {"type": "array", "items": {"$ref": "#/$defs/time"}, "maxItems": 2},
    },
    "required": ["room", "level", "times"],
    "additionalProperties": False,
    "$defs": {"time": {"enum": [1, "noon", None]}},
}
TOOLS = {
    "lamp": LAMP,
    "lamp_off": {"type": "object", "properties": {}, "additionalProperties": False},
    "either": {"anyOf": [SCHEMAS["object"], LAMP["properties"]["times"] | {"items": True}]},
}
ARGUMENTS = {"room": 'the "hall"\n\\ 안', "colour": "red and blue", "level": 12, "times": [1, "noon"]}
FAMILIES = [" ".join(("tools", *signs)) for signs in _FORMATS]
HEADERS = {
    "<|channel|>": ["<|channel|>", "<|message|>", "<|constrain|>"],
    "<atem": ["<|eom|>", "<|message|>"],
}


class Scripted:
    """Stands in for an executor. It prefers the script's next token, and beyond that is random."""

    kernels, beginnings = Kernels(1), ()

    def __init__(self, tokenizer, script, seed, favoured=()):
        self.session, self.guesser = self, Guesser()
        self._script, self._favoured = list(script), list(favoured)
        self._noise, self._size = np.random.default_rng(seed), tokenizer.vocabulary

    def check_gpus(self):
        pass

    def rewind_to(self, prompt):
        return 0

    def feed(self, tokens):
        logits = self._noise.normal(size=self._size).astype(np.float32)
        logits[self._favoured] += 3
        logits[self._script[:1]] += 100
        return logits

    def advance(self, token):
        del self._script[:1]
        return self.feed([token])


def tokenizer_for(signs, *special, opening=""):
    tokenizer, form = byte_tokenizer(), tool_format_of(signs)
    marks = [form.marker, *form.marks] if form else []
    special += tuple(token for sign, tokens in HEADERS.items() if sign in signs for token in tokens)
    special += tuple(
        mark for mark in marks if mark[:2] in ("<|", "<｜", "[T", "[A", "[C") and " " not in mark
    )
    tokenizer.add_special_tokens(list(special))
    # Tokens that span the end of one part and the start of the next.
    tokenizer.add_tokens(['"}', '":', '",', "}]", ">\n", "\n<", ">{"])
    if form and form.tags:
        tokenizer.add_tokens([form.tags.text.split("{value}")[1].strip(), form.tail])
    template = "{# " + signs + " #}{{ tools }}{{ messages }}" + opening
    chat = msgspec.json.encode(ChatFile(template, {}, [END]))
    return ChatTokenizer(tokenizer.to_str().encode(), chat, tokenizer.get_vocab_size())


def reply(tokenizer, script="", seed=0, schema=None, tools=None, limit=300, turns=(), **options):
    listed = [{"function": {"name": name, "parameters": it}} for name, it in (tools or {}).items()]
    turns = [Turn("user", "Hi"), *turns]
    request = CompletionRequest(
        Dialogue(turns, json.dumps(listed), **{"strict_tools": list(tools or ())} | options),
        Sampling(1, 0, 1, 0, seed=seed),
        limit,
        answer_schema=json.dumps(schema) if schema is not None else "",
    )
    deltas, shape = [], type("Shape", (), {"context": 10**5, "vocabulary": tokenizer.vocabulary})
    tokens = [*tokenizer.encode(script), END] if script else []
    favoured = [*range(END, tokenizer.vocabulary), *tokenizer.encode('"'), *tokenizer.encode("}")]
    executor = Scripted(tokenizer, tokens, seed, favoured)
    record, calls = Completion(request, tokenizer, shape, deltas.append).run(executor, Job(), [])
    pieces = [piece for delta in deltas for piece in delta.calls]
    for number, call in enumerate(calls):
        mine = [piece for piece in pieces if piece.index == number]
        assert (mine[0].name, "".join(piece.arguments for piece in mine)) == (call.name, call.arguments)
    assert len({piece.index for piece in pieces}) == len(calls)
    text, thought = ("".join(getattr(delta, part) for delta in deltas) for part in ("text", "thought"))
    return record.finish, thought, text, [(call.name, call.arguments) for call in calls], len(pieces)


def published_call(signs):
    """A call as the family's template writes it."""
    form, as_json = tool_format_of(signs), json.dumps(ARGUMENTS, ensure_ascii=False)
    if not form.tags:
        middle = "0<|tool_call_argument_begin|>" if form.after_name == ":" else " " * (not form.head)
        end = "}]" if form.is_list else "" if form.head else "}"
        return form.opening("lamp") + middle + as_json + end
    written = [
        (form.tags.text if isinstance(value, str) else form.tags.value)
        .replace("{key}", key)
        .replace("{value}", value if isinstance(value, str) else json.dumps(value))
        for key, value in ARGUMENTS.items()
    ]
    joined = "{" + ",".join(written) if form.tags.start else "\n".join([*written, ""])
    return form.opening("lamp") + joined + form.tail


@pytest.mark.parametrize("signs", FAMILIES)
def test_a_right_call_passes_unchanged_and_streams_in_pieces(signs):
    tokenizer, call = tokenizer_for(signs), published_call(signs)
    free = ToolCallParser(tool_format_of(signs), TOOLS)
    free.push(call.split("<|message|>", "<atem" in call)[-1])
    assert json.loads(free.finish()[1][0].arguments) == ARGUMENTS
    for schema in (None, SCHEMAS["object"]):
        finish, _, text, calls, pieces = reply(tokenizer, call, tools=TOOLS, schema=schema)
        assert (finish, text, [(name, json.loads(it)) for name, it in calls]) == (
            "stop",
            "",
            [("lamp", ARGUMENTS)],
        )
        assert pieces > 20


@pytest.mark.slow
@pytest.mark.parametrize("signs", FAMILIES)
def test_a_required_call_is_valid_whatever_the_model_would_write(signs):
    tokenizer, finished = tokenizer_for(signs), 0
    for seed, only in enumerate(["", "", "", "lamp", "lamp", "either"]):
        finish, _, text, calls, _ = reply(tokenizer, seed=seed, tools=TOOLS, must_call=True, only_tool=only)
        if finish == "stop":
            finished += 1
            assert calls and not text and (not only or [name for name, _ in calls] == [only])
            for name, arguments in calls:
                jsonschema.validate(json.loads(arguments), TOOLS[name] | {"type": "object"})
    assert finished >= 3


@pytest.mark.parametrize("signs", FAMILIES)
def test_with_strict_tools_text_stays_free_and_a_wrong_call_is_put_right(signs):
    tokenizer = tokenizer_for(signs)
    header = "<|channel|>final<|message|>" if "<|channel|>" in signs else "<|message|>" * ("<atem" in signs)
    for text in ("It is [1] < 2, {so} 안녕.", "[a link](here)"):
        assert reply(tokenizer, header + text, tools=TOOLS)[:4] == ("stop", "", text, [])
    wrong = published_call(signs).replace("12", "ab")
    finish, _, _, [(_, arguments)], _ = reply(tokenizer, wrong, tools=TOOLS, limit=600, one_call=True)
    assert finish == "stop"
    jsonschema.validate(json.loads(arguments), LAMP)


@pytest.mark.parametrize("thoughts", ["", "<|channel|>analysis<|message|>Hm"])
def test_a_header_can_name_only_a_tool_that_is_offered(thoughts):
    signs = "tools <|channel|> functions."
    script = thoughts + published_call(signs).replace("lamp", "lxmp")
    assert reply(tokenizer_for(signs), script, tools=TOOLS)[3][0][0] == "lamp"


@pytest.mark.parametrize("signs", ["tools </tool_call>", "tools <tool_call> <parameter="])
@pytest.mark.parametrize("draft", ["04", "07"])
def test_references_of_older_drafts_stay_within_their_tool(signs, draft):
    named = {"$schema": f"http://json-schema.org/draft-{draft}/schema#", "definitions": {"n": {"enum": [7]}}}
    plain = closed(a={"$ref": "#/definitions/n"}, b={"$ref": "#/properties/a"})
    behind = {"$ref": "#/definitions/all", "definitions": {"all": closed(a={"enum": [7]}, b={"enum": [7]})}}
    for schema in (named | plain, named | behind):
        calls = reply(tokenizer_for(signs), tools={"t": schema}, must_call=True, only_tool="t")[3]
        assert json.loads(calls[0][1]) == {"a": 7, "b": 7}


def test_text_before_calls_is_content_and_granite_may_leave_out_its_marker():
    call = '{"name": "lamp_off", "arguments": {}}'
    script = "Let me see.\n" + f"<tool_call>\n{call}\n</tool_call>\n" * 2
    expected = [("lamp_off", "{}")] * 2
    assert reply(tokenizer_for("tools </tool_call>"), script, tools=TOOLS)[2:4] == ("Let me see.", expected)
    assert reply(tokenizer_for("tools <|tool_call|>"), f"[{call}, {call}]", tools=TOOLS)[2:4] == (
        "",
        expected,
    )


@pytest.mark.parametrize(
    ("signs", "special", "opening", "thoughts"),
    [
        ("", ["<think>", "</think>"], "", "<think>\nHm <tool_call> {\n</think>\n\n"),
        ("", ["<think>", "</think>"], "<think>\n", "Hm <tool_call> {</think>"),
        ("</think>", [], "", "<think>Hm <tool_call> {</think>"),
        ("", ["[THINK]", "[/THINK]"], "", "[THINK]Hm <tool_call> {[/THINK]"),
        ("", ["<|channel>", "<channel|>"], "", "<|channel>thought\nHm <tool_call> {<channel|>"),
        (
            "<|channel|>",
            [],
            "",
            "<|channel|>analysis<|message|>Hm <tool_call> {<|channel|>final<|message|>",
        ),
    ],
)
def test_thoughts_are_free_and_the_answer_is_not(signs, special, opening, thoughts):
    tokenizer = tokenizer_for(f"{signs} tools </tool_call>", *special, opening=opening)
    for tools in (None, TOOLS):
        finish, thought, text, *_ = reply(tokenizer, thoughts + '"Sure!', schema=SCHEMAS["enum"], tools=tools)
        assert (finish, thought) == ("stop", "Hm <tool_call> {")
        jsonschema.validate(json.loads(text), SCHEMAS["enum"])
    assert reply(tokenizer, thoughts + "Sure!", tools=TOOLS)[:4] == ("stop", "Hm <tool_call> {", "Sure!", [])


def test_an_answer_begins_with_its_json():
    assert reply(tokenizer_for(""), " 7", schema={"const": 7})[2] == "7"


def test_an_answer_in_json_may_quote_a_marker():
    text = '{"name": "<tool_call>", "age": 3}'
    for signs in ("tools </tool_call>", 'tools function name, "parameters"'):
        assert reply(tokenizer_for(signs), text, schema={"type": "object"}, tools=TOOLS)[2:4] == (text, [])


def test_a_continued_message_counts_as_the_start_of_the_answer():
    options = {"schema": {"enum": ["abc"]}, "ending": "continue"}
    assert reply(tokenizer_for(""), turns=[Turn("assistant", '"a')], **options)[2] == 'bc"'
    with pytest.raises(InputError, match="does not fit"):
        reply(tokenizer_for(""), turns=[Turn("assistant", "Sure")], **options)


@pytest.mark.parametrize(
    ("inner", "place", "reason"),
    [
        ({"type": "array", "uniqueItems": True}, ".uniqueItems", "uniqueItems"),
        ({"anyOf": [{"type": "null"}, {"pattern": "(?=a)b"}]}, ".anyOf[1].pattern", "look-around"),
        ({"$ref": "#/$defs/absent"}, ".$ref", "does not exist"),
        ({"$ref": "other.json"}, ".$ref", "other.json"),
        ({"type": "strng"}, ".type", "strng"),
        ({"minimum": 3, "maximum": 1, "type": "integer"}, ".minimum", "nsatisfiable"),
        ({"oneOf": [{"type": "string"}, {"minLength": 2}]}, ".oneOf", "oneOf"),
        ({"not": {"type": "string"}}, ".not", "not"),
    ],
)
def test_a_fault_is_found_by_its_place_and_left_out_for_a_tool_that_is_not_strict(inner, place, reason):
    schema = LAMP | {"properties": LAMP["properties"] | {"level": inner}, "x-guidance": {"lenient": True}}
    fault = find_fault(schema)
    assert fault.place == f".properties.level{place}" and reason in fault.reason and len(fault.reason) < 200
    assert loosened(schema)["properties"]["room"] == {"type": "string"}
    tools = {"lamp": schema}
    assert reply(tokenizer_for("tools </tool_call>"), tools=tools, must_call=True, strict_tools=[], limit=9)[
        3:
    ]


def test_keywords_that_rule_nothing_out_are_no_fault():
    path = {"type": "string", "format": "path"}
    schema = {
        "propertyNames": {"type": "string"},
        "properties": {"format": path, "a": {"uniqueItems": False}},
    }
    assert find_fault(schema) and not find_fault(tidied(schema))
    assert "format" in tidied(schema)["properties"]
