import pytest

from tests.cloud.real_sites import OpenStackSite
from tests.testbed.openstack import OpenStack


@pytest.fixture(scope="session")
def bed():
    with OpenStack() as bed:
        yield bed


@pytest.fixture
def site(bed, tmp_path):
    with OpenStackSite(bed, tmp_path) as site:
        yield site
