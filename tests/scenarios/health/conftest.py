import logging

import pytest

from tests.simulation.health.site import Datacenter


@pytest.fixture
def site(rig, caplog):
    """Five healthy servers, w1 to w5. The test fails if the engine logs an internal error."""
    site = Datacenter(rig)
    site.add("w1", "w2", "w3", "w4", "w5")
    yield site
    assert not [
        each for each in caplog.get_records("call") if each.exc_info and each.levelno >= logging.ERROR
    ]


@pytest.fixture
def w1(site):
    return site.servers["w1"]
