from pathlib import Path

import pytest

from tests.support.families import RELEASED_CASES, make_family
from tests.support.releases import RELEASED, install


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.slow)
            item.add_marker(pytest.mark.timeout(900))  # the first one compiles the release
            item.add_marker(pytest.mark.xdist_group("releases"))  # they share nodes


@pytest.fixture(scope="session", params=RELEASED)
def release(request):
    return install(request.param)


@pytest.fixture(scope="session")
def families(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    return {case: make_family(folder / case, case) for case in RELEASED_CASES}
