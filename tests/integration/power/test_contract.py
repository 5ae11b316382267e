"""The contract, on the models and on sushy-tools' emulator. tests/openstack runs it on the real Nova."""

import pytest

from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.model.power.drivers import Bmc
from tests.cloud.sites import CloudAccount, ModelSite
from tests.integration.power.contract import Machine, NovaContract, RedfishContract
from tests.simulation.bmcs import ModelBmcs
from tests.testbed.nodes import system_uuid
from tests.testbed.ports import free_port


@pytest.fixture
def dead_target():
    return Bmc(BmcAddress.parse(f"127.0.0.1:{free_port()}"))


class TestEmulator(RedfishContract):
    @pytest.fixture
    def machine(self, redfish, driver):
        site = CloudAccount()
        site.perform = driver().perform
        return Machine(site, Bmc(BmcAddress.parse(redfish.address("w1"))), system_uuid("w1"))


class TestModelBmc(RedfishContract):
    @pytest.fixture
    def machine(self):
        site = ModelSite()
        bmcs = ModelBmcs(site.clock)
        bmcs.add("10.0.8.1", system_uuid("w1")).delay = 1
        site.perform = bmcs.perform
        return Machine(site, Bmc(BmcAddress.parse("10.0.8.1")), system_uuid("w1"))


class TestModelNova(NovaContract):
    @pytest.fixture
    def site(self):
        return ModelSite()
