import pytest

from tests.simulation.rollouts.site import RolloutRig


@pytest.fixture
def site():
    with RolloutRig() as site:
        yield site
