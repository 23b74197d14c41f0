import pytest

from tests.support.in_process import potluck_json


@pytest.fixture(scope="module")
def home(tmp_path_factory, moe):
    """A profile that has the model `tiny`."""
    potluck_json(folder := tmp_path_factory.mktemp("home"), "add", moe)
    return folder
