"""What another program may ask of a model. It is more than a person's chat needs."""

from typing import Literal

import msgspec

from app.schema.requests import Natural, Sampling


class ToolCall(msgspec.Struct, frozen=True):
    name: str
    arguments: str  # JSON
    id: str = ""


class Turn(msgspec.Struct, frozen=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: str = ""  # of its author
    calls: list[ToolCall] = []
    answers: str = ""  # the id of a call
    thoughts: str = ""


class Dialogue(msgspec.Struct, frozen=True):
    turns: list[Turn]
    tools: str = "[]"  # JSON, as OpenAI describes functions
    must_call: bool = False
    only_tool: str = ""  # that must be called
    one_call: bool = False


class CompletionRequest(msgspec.Struct, frozen=True):
    prompt: Dialogue | str | list[Natural]
    sampling: Sampling = Sampling()
    max_tokens: Natural | None = None
    stop: list[str] = []
    alternatives: Natural | None = None  # with each token's log-probability; none for no probabilities
    echo: bool = False
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: dict[Natural, float] = {}
