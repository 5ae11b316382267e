import pytest

from tests.cloud.contract import AwsContract, OpenStackContract
from tests.cloud.sites import ModelSite


class TestModel(OpenStackContract, AwsContract):
    @pytest.fixture
    def site(self):
        return ModelSite()


class TestMoto(AwsContract):
    @pytest.fixture
    def site(self, aws_site):
        return aws_site
