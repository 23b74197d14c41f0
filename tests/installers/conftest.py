"""Checks of what dist/ holds, as root on Debian. Only `make test-installers` runs them."""

import subprocess
import sys

import pytest

from tests.installers.constants import CHECKOUT, GREEDY, ROOT
from tests.support.nodes import eventually
from tests.support.processes import potluck_json
from tests.support.real_models import GRANITE
from tests.support.routers import World

sys.path.append(str(CHECKOUT / "packaging"))


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture
def world():
    with World() as made:
        yield made


@pytest.fixture
def bare_debian(tmp_path):
    from tests.installers.pcs import Debian  # needs the path that is set above

    made = Debian(tmp_path / "debian")
    yield made
    # An app that is still running may write a file meanwhile.
    eventually(lambda: subprocess.run(["rm", "-rf", "--one-file-system", made.folder]).returncode == 0, 60)


@pytest.fixture
def debian(bare_debian):
    """With the .deb installed."""
    from tests.installers.pcs import PACKAGE

    bare_debian.install(PACKAGE)
    return bare_debian


@pytest.fixture(scope="session")
def linux_home(tmp_path_factory, checkpoints):
    """Has Granite, packed by the checkout."""
    home = tmp_path_factory.mktemp("linux")
    assert potluck_json(home, "add", GRANITE)["root"] == ROOT
    return home


@pytest.fixture(scope="session")
def linux_alone(linux_home):
    return potluck_json(linux_home, "chat", GRANITE, *GREEDY, "--split", "local")
