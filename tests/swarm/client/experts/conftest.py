import contextlib
import threading

import pytest

from tests.support.expert_split import TOKENS
from tests.support.nodes import LiveNode


@pytest.fixture(scope="package")
def expected(tmp_path_factory, packed_moe):
    packed_moe.copy_to(home := tmp_path_factory.mktemp("expected"))
    with contextlib.closing(LiveNode(home)) as node:
        return node.chat("tiny", TOKENS)


@pytest.fixture
def donors(nodes, origin, packed_moe):
    def start(*budgets, fetching=False):
        """They have the model on their disks already, unless fetching it is part of the test."""
        started, owning = [], None if fetching else packed_moe
        for number, ram in enumerate(budgets):
            started.append(
                nodes(f"donor{number}", origin, *started, owning=owning).serve(origin.root, ram=ram)
            )
        return started

    return start


@pytest.fixture
def thaw(nodes):
    yield (event := threading.Event())
    event.set()
