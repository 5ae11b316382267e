"""Catalogs in which Octavia or Nova is somewhere other than our region."""

import contextlib

import pytest
import yaml

from conductor.model.cloud.commands import PurgeCloud, TeardownCloud
from conductor.model.cloud.requests import GetInstance
from conductor.model.errors import Refused
from conductor.model.owner_tags import System
from conductor.model.requests import Failure
from tests.cloud.rig import API, Rig


@pytest.fixture(scope="module")
def elsewhere(bed):
    return bed.admin.identity.create_region(id="Elsewhere").id


@pytest.fixture
def move(bed):
    """A function that changes a service's endpoint until the test ends."""
    identity = bed.admin.identity
    with contextlib.ExitStack() as cleanup:

        def move(service, **changes):
            [endpoint] = identity.endpoints(service_id=identity.find_service(service).id)
            before = {name: getattr(endpoint, name) for name in changes}
            identity.update_endpoint(endpoint.id, **changes)
            cleanup.callback(identity.update_endpoint, endpoint.id, **before)

        yield move


def name_no_region(site):
    credentials = site.bed.credentials(site.name)
    del credentials["region_name"]
    site.clouds_yaml.write_text(yaml.safe_dump({"clouds": {"site": credentials}}))


@pytest.mark.parametrize("case", ["another region", "another region, ours unnamed", "another interface"])
def test_without_an_octavia_for_us_only_a_load_balancer_is_refused(site, move, elsewhere, case):
    move("octavia", **{"interface": "admin"} if case == "another interface" else {"region_id": elsewhere})
    if case.endswith("unnamed"):
        name_no_region(site)

    with contextlib.closing(Rig(site)) as rig:
        with pytest.raises(Refused, match="the catalog has no load-balancer service"):
            rig.apply(API)
        assert rig.listing().errors == []
        assert rig.do(PurgeCloud()).outcome.summary.startswith("nothing to purge in OpenStack")
        assert "nothing with our mark is left" in rig.progress(rig.do(TeardownCloud())).report


def test_another_regions_nova_is_never_asked_whether_a_server_is_gone(site, move, elsewhere):
    move("nova", region_id=elsewhere)
    name_no_region(site)

    with pytest.raises(Failure, match="compute"):
        site.perform(GetInstance(None, System.OPENSTACK, "0b1e5f0a-9d6b-4c7e-8f2a-3b4c5d6e7f80"))
