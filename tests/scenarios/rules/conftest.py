import pytest

from tests.simulation.rig import Rig


@pytest.fixture
def rig():
    """A rig with few timers of its own, since these tests let hours pass."""
    with Rig(audit={"interval": 0}, conductor={"poll_interval": 0, "lease_ttl": 120}) as rig:
        yield rig
