import pytest

from tests.cloud.real_sites import OpenStackSite
from tests.integration.conftest import deploy
from tests.testbed.openstack import OpenStack

__all__ = ["deploy"]


@pytest.fixture(scope="session")
def bed():
    with OpenStack() as bed:
        yield bed


@pytest.fixture
def site(bed, tmp_path):
    with OpenStackSite(bed, tmp_path) as site:
        yield site


@pytest.fixture
def system(deploy, site):
    """conductor-standalone, with the credentials of the site's project."""
    return deploy(env=site.environment, options={"api.command_timeout": 60, "cloud.cluster_name": "lab"})
