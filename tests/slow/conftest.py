from pathlib import Path

import pytest

from tests.support.processes import potluck_json
from tests.support.real_models import GRANITE


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.timeout(1800))
            # A profile has one node at a time, so those that share one run on the same worker.
            shares_home = "real_home" in item.fixturenames or "granite" in item.name
            item.add_marker(pytest.mark.xdist_group("real" if shares_home else item.path.stem))


@pytest.fixture(scope="session")
def real_home(tmp_path_factory, checkpoints):
    """Has both real models in q8, and Granite in q4 as `granite-q4`."""
    home = tmp_path_factory.mktemp("real")
    potluck_json(home, "add", GRANITE, "--precision", "q4", "--name", "granite-q4")
    for name in checkpoints:
        potluck_json(home, "add", name)
    return home
