"""The cloud behaviour that the planners rely on. Each class runs on the model and on the real services."""

import pytest

from conductor.model.cloud import aws, openstack
from conductor.model.cloud.ledger import PoolMember
from conductor.model.cloud.requests import DeleteInstance, GetInstance, ListInstances
from conductor.model.cloud.resources import IngressRule, PoolBackend
from conductor.model.owner_tags import OwnerTag, Part, System
from conductor.model.requests import Failure, FailureKind
from tests.cloud.sites import POLICY

MARK = OwnerTag("inventory-1", "row-1", "lab")
NO_SUCH_ID = "99999999-9999-4999-8999-999999999999"


def refusal(site, request):
    with pytest.raises(Failure) as caught:
        site.perform(request)
    return caught.value.status or caught.value.kind


def new_balancer(site):
    place = site.perform(openstack.FindPlace(None, "private", "public"))
    known = {each.id for each in site.marked(Part.BALANCER)}
    site.perform(openstack.CreateBalancer(place.scope, Part.BALANCER, "api", MARK, place.subnet_id))
    (balancer,) = [each for each in site.marked(Part.BALANCER) if each.id not in known]
    return place, balancer


class OpenStackContract:
    def test_a_balancer_takes_one_change_at_a_time_and_no_second_child(self, site):
        def change(request, duplicate=True):
            with site.switch("octavia.hold"):
                site.perform(request)
                assert site.status(balancer.id) == "PENDING_UPDATE"
                assert refusal(site, request) == refusal(site, delete) == 409
            assert site.settle(balancer.id) == "ACTIVE"
            assert not duplicate or refusal(site, request) == 409
            return site.marked(Part.BALANCER)[0]

        with site.switch("octavia.hold"):
            _, balancer = new_balancer(site)
            delete = openstack.DeleteBalancer(None, Part.BALANCER, balancer.id)
            assert (balancer.status, balancer.mark, refusal(site, delete)) == ("PENDING_CREATE", MARK, 409)
        assert site.settle(balancer.id) == "ACTIVE"

        allow = frozenset({"192.0.2.0/24"})
        request = openstack.CreateListener(None, Part.LISTENER, "api", MARK, balancer.id, 6443, allow)
        (listener,) = change(request).listeners
        assert (listener.allow, listener.pool_id) == (allow, None)
        (pool,) = change(openstack.CreatePool(None, Part.POOL, "api", MARK, listener.id)).pools
        assert (pool.monitor_id, pool.backends) == (None, ())
        assert change(openstack.CreateMonitor(None, Part.MONITOR, "api", MARK, pool.id)).pools[0].monitor_id
        for address in ("10.9.0.11", "10.9.0.12"):
            members = openstack.SetMembers(None, Part.POOL, pool.id, (PoolMember(1, "cp", address),), 6443)
            assert change(members, duplicate=False).backends == [PoolBackend(address, 6443, serving=True)]
        update = openstack.UpdateListener(None, Part.LISTENER, listener.id, pool.id, frozenset())
        assert change(update, duplicate=False).listeners[0].allow == frozenset()

    def test_a_cascade_leaves_our_group_and_floating_ip(self, site):
        place, balancer = new_balancer(site)
        site.settle(balancer.id)
        vip = balancer.port_id
        floating = openstack.CreateFloatingIp(
            None, Part.FLOATING_IP, "api", MARK, place.floating_network_id, vip
        )
        site.perform(floating)
        assert refusal(site, floating) == 409
        site.perform(openstack.CreateGroup(None, Part.VIP_GROUP, "api", MARK))
        (group,) = site.marked(Part.VIP_GROUP)
        assert refusal(site, openstack.AttachGroup(None, group.part, group.id, vip)) == 404
        site.perform(openstack.AttachGroup(None, group.part, group.id, vip, alone=True))

        delete = openstack.DeleteBalancer(None, Part.BALANCER, balancer.id)
        delete_group = openstack.DeleteGroup(None, group.part, group.id)
        with site.switch("octavia.hold"):
            site.perform(delete)
            assert site.status(balancer.id) == "PENDING_DELETE"
            assert refusal(site, delete) == refusal(site, delete_group) == 409
        assert site.settle(balancer.id) is None

        (left,) = site.marked(Part.FLOATING_IP)
        assert left.port_id is None
        assert site.marked(Part.VIP_GROUP) == [group]
        for request in [delete, delete_group, openstack.DeleteFloatingIp(None, left.part, left.id)] * 2:
            site.perform(request)
        assert site.perform(openstack.SnapshotProject(None)).resources == ()

    def test_a_balancer_in_error_can_only_be_deleted_and_its_name_is_not_unique(self, site):
        with site.switch("octavia.fail"):
            _, broken = new_balancer(site)
            assert site.settle(broken.id) == "ERROR"
        listener = openstack.CreateListener(None, Part.LISTENER, "api", MARK, broken.id, 6443, frozenset())
        assert refusal(site, listener) == 409
        _, twin = new_balancer(site)
        site.settle(twin.id)
        with site.switch("octavia.fail"):
            site.perform(openstack.DeleteBalancer(None, Part.BALANCER, twin.id))
            assert site.settle(twin.id) == "ERROR"
        for each in (broken, twin):
            site.perform(openstack.DeleteBalancer(None, Part.BALANCER, each.id))
            assert site.settle(each.id) is None

    def test_groups_can_be_made_twice_and_leave_a_ports_other_groups_alone(self, site):
        place = site.perform(openstack.FindPlace(None, "private"))
        port = site.new_port("10.9.0.11")
        site.new_port("10.9.0.12")
        theirs = site.groups_of(port)
        for _ in range(2):
            site.perform(openstack.CreateGroup(None, Part.MEMBER_GROUP, "api", MARK))
        group, _ = site.marked(Part.MEMBER_GROUP)
        for rule in (
            rules := {IngressRule("0.0.0.0/0", 6443), IngressRule("::/0", 6443), IngressRule(place.cidr, 443)}
        ):
            site.perform(request := openstack.AddRule(None, group.part, group.id, rule))
            assert refusal(site, request) == 409
        assert {each.rules for each in site.marked(Part.MEMBER_GROUP)} == {frozenset(), frozenset(rules)}

        snapshot = site.perform(openstack.SnapshotProject(None, MARK.row, place.network_id, ("10.9.0.11",)))
        assert [each.id for each in snapshot.ports] == [port]
        assert theirs <= snapshot.unmarked
        site.perform(openstack.AttachGroup(None, group.part, group.id, port))
        assert site.groups_of(port) == theirs | {group.id}
        assert [each.id for each in site.perform(openstack.SnapshotProject(None)).ports] == [port]
        assert refusal(site, openstack.DeleteGroup(None, group.part, group.id)) == 409
        for each in (port, NO_SUCH_ID):
            site.perform(openstack.DetachGroup(None, group.part, group.id, each))
        assert site.groups_of(port) == theirs
        assert site.perform(openstack.SnapshotProject(None, "another-row")).resources == ()

    def test_another_projects_credentials_are_refused_before_anything_can_look_deleted(self, site):
        scope = site.perform(openstack.FindPlace(None, "private")).scope
        assert refusal(site, openstack.FindPlace(None, "no-such-subnet")) == 404
        with site.in_another_project():
            assert refusal(site, openstack.SnapshotProject(scope)) is FailureKind.MISCONFIGURED
            assert (
                refusal(site, GetInstance(scope, System.OPENSTACK, NO_SUCH_ID)) is FailureKind.MISCONFIGURED
            )
        assert site.perform(GetInstance(scope, System.OPENSTACK, NO_SUCH_ID)) is None

    def test_a_server_is_deleted_some_time_after_it_is_asked(self, site):
        server = site.new_server("w-1")
        get, delete = (
            GetInstance(None, System.OPENSTACK, server),
            DeleteInstance(None, Part.INSTANCE, server, System.OPENSTACK),
        )
        assert (site.perform(get).name, site.perform(get).deleting) == ("w-1", False)
        assert site.perform(ListInstances(None, System.OPENSTACK)).by_id == {server: site.perform(get)}
        site.lock_server(server)
        assert refusal(site, delete) == 409
        site.lock_server(server, False)
        with site.switch("nova.fail"):
            site.perform(delete)
            site.until(lambda: (now := site.perform(get)).status == "ERROR" and not now.deleting)
        with site.switch("nova.hold"):
            site.perform(delete)
            assert site.perform(get).deleting
        site.until(lambda: site.perform(get) is None)
        site.perform(delete)


class AwsContract:
    def test_iam_refuses_a_second_of_a_name_and_a_deletion_out_of_order(self, site):
        before = site.listing()
        for create in (
            aws.CreatePolicy(None, Part.POLICY, "nodes", MARK, POLICY),
            aws.CreateRole(None, Part.ROLE, "nodes", MARK),
            aws.CreateInstanceProfile(None, Part.INSTANCE_PROFILE, "nodes", MARK),
        ):
            site.perform(create)
            assert refusal(site, create) == 409
        arn = {each.part: each for each in site.perform(aws.SnapshotAccount(None)).resources}[Part.POLICY].id
        assert refusal(site, aws.AttachPolicy(None, Part.ROLE, "nodes", f"{arn}-gone")) == 404
        assert refusal(site, aws.AddRole(None, Part.INSTANCE_PROFILE, "nodes", "gone")) == 404
        site.perform(aws.AttachPolicy(None, Part.ROLE, "nodes", arn))
        site.perform(aws.AddRole(None, Part.INSTANCE_PROFILE, "nodes", "nodes"))
        site.clutter("nodes", arn)

        seen = {each.part: each for each in site.perform(aws.SnapshotAccount(None, MARK.row)).resources}
        assert {each.mark for each in seen.values()} == {MARK}
        assert (seen[Part.ROLE].attached, seen[Part.ROLE].inline) == ((arn,), ("inline",))
        assert (seen[Part.INSTANCE_PROFILE].roles, seen[Part.POLICY].spare_versions) == (("nodes",), ("v2",))
        delete_role = aws.DeleteEntity(None, Part.ROLE, "nodes", MARK)
        first_steps = [
            aws.RemoveRole(None, Part.INSTANCE_PROFILE, "nodes", "nodes"),
            aws.DetachPolicy(None, Part.ROLE, "nodes", arn),
            aws.DeleteInlinePolicy(None, Part.ROLE, "nodes", "inline"),
        ]
        for step in first_steps:
            assert refusal(site, delete_role) == 409
            site.perform(step)
        last_steps = [
            delete_role,
            aws.DeleteEntity(None, Part.INSTANCE_PROFILE, "nodes", MARK),
            aws.DeletePolicyVersion(None, Part.POLICY, arn, "v2"),
            aws.DeleteEntity(None, Part.POLICY, arn, MARK),
        ]
        for step in (*last_steps, *first_steps, *last_steps):
            site.perform(step)
        assert site.listing() == before

    def test_a_foreign_role_of_the_same_name_is_neither_listed_nor_deleted(self, site):
        site.new_role("nodes")
        before = site.listing()
        assert site.perform(aws.SnapshotAccount(None)).resources == ()
        site.perform(aws.DeleteEntity(None, Part.ROLE, "nodes", MARK))
        assert site.listing() == before

    def test_a_terminated_instance_is_gone(self, site):
        instance = site.new_instance("w-1")
        machine = site.perform(GetInstance(None, System.AWS, instance))
        assert (machine.name, machine.scope.region) == ("w-1", "eu-west-1")
        assert site.perform(ListInstances(None, System.AWS)).by_id == {instance: machine}
        elsewhere = type(machine.scope)(machine.scope.system, machine.scope.account, "us-west-2")
        assert refusal(site, GetInstance(elsewhere, System.AWS, instance)) is FailureKind.MISCONFIGURED
        for each in (instance, instance, "i-0000000000000dead"):
            site.perform(DeleteInstance(machine.scope, Part.INSTANCE, each, System.AWS))
            assert site.perform(GetInstance(machine.scope, System.AWS, each)) is None
