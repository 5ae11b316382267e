import pytest

from tests.cloud.real_sites import AwsSite
from tests.testbed.aws import Aws


@pytest.fixture(scope="session")
def moto():
    with Aws() as bed:
        yield bed


@pytest.fixture
def aws_site(moto):
    with AwsSite(moto) as site:
        yield site
