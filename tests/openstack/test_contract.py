from tests.cloud.contract import OpenStackContract


class TestRealServices(OpenStackContract):
    pass
