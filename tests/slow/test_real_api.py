"""The official OpenAI client, with Granite behind the API."""

import json

import pytest

from tests.support.processes import Api
from tests.support.real_models import GRANITE

WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}


@pytest.fixture
def chat(real_home):
    with Api(real_home, "--threads", 1) as api:
        yield api.client.chat.completions


def test_granite_calls_a_tool_and_uses_its_result(chat):
    def calls(choice):
        return [(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls]

    # Granite's own system prompt has today's date, which would make this a different test each day.
    system = "You are a helpful assistant with access to the following tools. To use one, respond with "
    messages = [
        {"role": "system", "content": system + "a JSON list of the tools used."},
        {"role": "user", "content": "What is the weather in Paris right now?"},
    ]
    options = {"model": GRANITE, "messages": messages, "tools": [WEATHER], "temperature": 0, "max_tokens": 60}
    whole = chat.create(**options)
    type(whole).model_validate(whole.to_dict())
    with chat.stream(**options) as stream:
        streamed = stream.get_final_completion()
    named = {"type": "function", "function": {"name": "get_weather"}}
    for reply in (whole, streamed, *(chat.create(**options, tool_choice=c) for c in ("required", named))):
        choice = reply.choices[0]
        assert (choice.finish_reason, calls(choice)) == ("tool_calls", [("get_weather", {"city": "Paris"})])
        assert not choice.message.content

    asked = streamed.choices[0].message
    messages += [
        asked,
        {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": '{"celsius": 17}'},
    ]
    answer = chat.create(**options)
    assert "17" in answer.choices[0].message.content and not answer.choices[0].message.tool_calls
    assert answer.usage.prompt_tokens_details.cached_tokens >= whole.usage.prompt_tokens


def test_the_bytes_of_granites_tokens_make_up_its_text(chat):
    messages = [
        {"role": "system", "content": "Repeat the text."},
        {"role": "user", "content": "안녕하세요 🦜"},
    ]
    choice = chat.create(
        model=GRANITE, messages=messages, temperature=0, max_tokens=20, logprobs=True
    ).choices[0]
    data = b"".join(bytes(token.bytes) for token in choice.logprobs.content)
    assert data.decode(errors="ignore") == choice.message.content
    assert any(token.token.startswith("bytes:") for token in choice.logprobs.content)
