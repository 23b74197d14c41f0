"""What a client gets when a donor lies in the middle of its answer."""

import contextlib
import types

import pytest

from app.api.access import Access
from app.api.server import ApiServer
from app.schema.requests import RunOptions
from tests.support.api import HELLO, ask
from tests.support.layer_split import meddle, negated
from tests.support.nodes import eventually
from tests.support.processes import free_port

GREEDY = {"temperature": 0, "max_tokens": 12, "messages": HELLO}
BODIES = {
    "/v1/chat/completions": GREEDY,
    "/v1/messages": GREEDY,
    "/v1/responses": {"temperature": 0, "max_output_tokens": 16, "input": "Hello there"},
    "/api/chat": {"messages": HELLO, "options": {"temperature": 0, "num_predict": 12}},
}


@pytest.fixture
def here(nodes, origin, packed_moe, stack):
    """A node with the API, whose stage can `lie` from its fifth token on."""
    donors = [nodes(name, origin, owning=packed_moe).serve(origin.root, ram=10**8) for name in "ab"]
    node, options = nodes("here", origin, *donors), RunOptions("layers", 0, threads=1, draft="off")
    eventually(lambda: sum(bool(held.running) for _, held in node.network.view.holders(origin.root)) == 2)
    node.port, node.client = free_port(), types.SimpleNamespace(api_key="key")
    server = ApiServer(node.profile, "127.0.0.1", node.port, Access(lambda: "key"), lambda: options)
    stack.enter_context(contextlib.closing(server))

    def lie():
        (stage,) = (donor for donor in donors if donor.key == node.status().plan.stages[0].key)
        meddle(stage, lambda count, values: negated(values) if count > 3 else values)

    node.lie = lie
    return node


def test_a_whole_answer_is_mended_before_it_is_sent(here, origin):
    body = GREEDY | {"model": origin.root, "logprobs": True}
    _, honest = ask(here, "/v1/chat/completions", body)
    here.lie()
    status, mended = ask(here, "/v1/chat/completions", body)
    assert (status, mended["choices"]) == (200, honest["choices"]) and here.status().faulty
    assert honest["potluck"] == mended["potluck"] == {"checked": "spot-checked"}


@pytest.mark.parametrize("path", BODIES)
def test_a_stream_with_wrong_text_ends_with_an_error_that_calls_it_suspect(here, origin, path):
    body = BODIES[path] | {"model": origin.root, "stream": True}
    ask(here, path, body)
    here.lie()
    status, events = ask(here, path, body)
    assert (status, events[-1]["potluck"]) == (200, {"checked": "suspect"})
    assert "gave a wrong result and is now blocked" in str(events[-1])
