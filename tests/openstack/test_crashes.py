"""A sample of the faults in tests/cloud/test_crashes.py, on the real services and all in one run."""

import contextlib

from conductor.model.cloud import openstack
from conductor.model.owner_tags import Part
from conductor.model.requests import Failure
from tests.cloud.rig import API, Killed, Rig, control_plane_node
from tests.cloud.test_teardown import TEARDOWN

# Each fault says whether the first such request is carried out, and what the conductor gets.
FAULTS = {
    openstack.CreateBalancer: (True, Killed()),
    openstack.CreateGroup: (True, Failure("timed out")),
    openstack.CreateFloatingIp: (False, Killed()),
    openstack.CreatePool: (True, Failure("timed out")),
    openstack.AttachGroup: (True, Killed()),
    openstack.DeleteFloatingIp: (True, Killed()),
    openstack.DeleteBalancer: (True, Failure("timed out")),
    openstack.DetachGroup: (False, Killed()),
    openstack.DeleteGroup: (True, Killed()),
}


def test_kills_and_lost_replies_leave_no_duplicate_and_no_leak(site):
    def perform(request):
        carried_out, error = waiting.pop(type(request), (True, None))
        result = site.perform(request) if carried_out else None
        if error:
            raise error
        return result

    site.new_port("10.9.0.11")
    before, waiting = site.listing(), dict(FAULTS)
    with contextlib.closing(Rig(site, nodes=[control_plane_node(11)])) as rig:
        for group, name, value in (
            ("cloud", "timeout", 1),
            ("cloud", "late_arrival", 1),
            ("api", "command_timeout", 60),
        ):
            rig.conf.set_override(name, value, group)
        rig.perform = perform
        rig.adopt()
        rig.do(API)
        parts = (Part.BALANCER, Part.FLOATING_IP, Part.VIP_GROUP, Part.MEMBER_GROUP)
        assert sorted(
            each.part for each in site.perform(openstack.SnapshotProject(None)).resources
        ) == sorted(parts)
        with site.switch("octavia.fail"):
            teardown = rig.apply(TEARDOWN)
            rig.until(lambda: rig.balancer().status == "ERROR")
        rig.finish(teardown)
    assert (waiting, site.listing()) == ({}, before)
