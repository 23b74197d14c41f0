"""Checks of what dist/ holds, as root on Debian. Only `make test-installers` runs them."""

import shutil
import sys

import pytest

from tests.installers.constants import CHECKOUT, GREEDY, ROOT
from tests.support.lab import run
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
def debian(tmp_path):
    """With the .deb installed."""
    from tests.installers.pcs import PACKAGE, Debian  # needs the path that is set above

    made = Debian(tmp_path / "debian")
    shutil.copy(PACKAGE, made.folder / "tmp/potluck.deb")
    made.as_root("apt-get", "install", "-qq", "-y", "--no-install-recommends", "/tmp/potluck.deb")
    yield made
    run("rm", "-rf", "--one-file-system", made.folder)


@pytest.fixture(scope="session")
def linux_home(tmp_path_factory, checkpoints):
    """Has Granite, packed by the checkout."""
    home = tmp_path_factory.mktemp("linux")
    assert potluck_json(home, "add", GRANITE)["root"] == ROOT
    return home


@pytest.fixture(scope="session")
def linux_alone(linux_home):
    return potluck_json(linux_home, "chat", GRANITE, *GREEDY, "--split", "local")
