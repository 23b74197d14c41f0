"""Several replies of one node at the same time."""

from concurrent.futures import ThreadPoolExecutor

from app.errors import PotluckError
from app.jobs import Job
from tests.support.nodes import eventually


def bits(reply):
    return reply.tokens, reply.logits_sha256


def turns_of(node):
    return node.node.chats.get()._turns


def at_once(node, *chats):
    """They all wait before the first begins, in this order. Each gives its reply or its error."""

    def outcome(chat):
        try:
            return chat()
        except PotluckError as error:
            return error

    with ThreadPoolExecutor(len(chats)) as threads, node.node.chats.get().turn(Job()):
        results = []
        for chat in chats:
            results.append(threads.submit(outcome, chat))
            eventually(lambda: len(turns_of(node)._queue) == len(results))
    return [result.result() for result in results]
