"""The API of a node in the test's process."""

import openai

from app.api.key import api_key
from app.control import commands
from tests.support.processes import free_port

HELLO = [{"role": "user", "content": "Hello there"}]


def switch_on(node):
    """Gives the node a `port`, and the official `client` for it."""
    node.port = free_port()
    node.call(commands.Configure({"api": True, "api_port": node.port}))
    node.client = openai.OpenAI(base_url=node.status().api_url, api_key=api_key(node.profile), max_retries=0)
    return node
