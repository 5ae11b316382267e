import pytest

from tests.simulation.rig import Rig


@pytest.fixture
def rig():
    with Rig() as rig:
        yield rig
