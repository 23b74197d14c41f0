import functools

import pytest

from tests.support.layer_split import PackedFamily, Swarm


@pytest.fixture(scope="package")
def packed_family(tmp_path_factory):
    return functools.cache(lambda case: PackedFamily(tmp_path_factory.mktemp(case), case))


@pytest.fixture
def swarm_of(nodes, packed_family):
    return lambda case: Swarm(nodes, packed_family(case))


@pytest.fixture
def swarm(swarm_of):
    return swarm_of("linear")
