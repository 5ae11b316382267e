from conductor.model.cloud import openstack
from conductor.model.owner_tags import Part
from tests.cloud.contract import OpenStackContract


class TestRealServices(OpenStackContract):
    pass


def test_a_destroyed_server_that_nova_still_lists_is_read_as_gone(site):
    server = site.new_server("w-1")
    with site.switch("nova.cleanup.hold"):
        site.perform(openstack.DeleteServer(None, Part.INSTANCE, server))
        site.until(lambda: site.server_statuses() == {server: "DELETED"})
        assert site.perform(openstack.GetServer(None, server)) is None
        assert site.perform(openstack.ListServers(None)).by_id == {}
    site.until(lambda: site.server_statuses() == {})
