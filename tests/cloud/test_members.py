"""The pool follows the hosts. Kubernetes is real here, and the cloud is the model."""

import pytest
from msgspec.structs import replace

from conductor.model.cloud.members import address_for
from conductor.model.errors import Invalid, Refused
from conductor.model.hosts.commands import ForgetHosts
from conductor.model.hosts.states import State
from conductor.model.labels.commands import AssignLabels, ReleaseLabels
from conductor.model.lifecycle.commands import LockHost, UnlockHost
from conductor.model.lifecycle.drain import EvictPod
from conductor.model.owner_tags import Part
from conductor.model.rules.commands import SetRule
from conductor.store.reads import Reads
from tests.cloud import nodes
from tests.cloud.rig import API

FIRST, SECOND = "10.9.0.11", "10.9.0.12"


@pytest.fixture
def rig(kube_rig, cluster):
    nodes.add_control_plane(cluster, "cp-1", FIRST, front="yes")
    nodes.add_control_plane(cluster, "cp-2", SECOND)
    cluster.add_node("worker")
    nodes.set_address(cluster, "worker", "10.9.0.20")
    kube_rig.relist()
    kube_rig.adopt()
    return kube_rig


def pool(rig):
    return [backend.address for backend in rig.site.marked(Part.BALANCER)[0].backends]


def evictions(rig):
    return [each for each in rig.sent if isinstance(each, EvictPod)]


def test_a_member_leaves_before_it_is_drained_and_returns_when_it_is_ready(rig, site, cluster):
    port = site.new_port(FIRST)
    own_groups = site.groups_of(port)
    cluster.add_pod("web", "cp-1", spec={"terminationGracePeriodSeconds": 0})
    rig.do(API)
    assert pool(rig) == [FIRST, SECOND]

    with site.switch("octavia.hold"):
        lock = rig.apply(LockHost("cp-1", unsafe=True))
        rig.run_for(20)
        rig.restart()
        rig.run_for(20)
        assert rig.progress(lock).waiting_for == (
            "cp-1: leave pool: it is leaving the pool of load-balancer api",
        )
        assert not evictions(rig)
    rig.finish(lock)
    assert (pool(rig), len(evictions(rig)), site.groups_of(port)) == ([SECOND], 1, own_groups)

    cluster.set_ready("cp-1", False)
    rig.relist()
    unlock = rig.apply(UnlockHost("cp-1"))
    rig.run_for(20)
    assert pool(rig) == [SECOND]
    cluster.set_ready("cp-1", True)
    rig.relist()
    rig.finish(unlock)
    rig.until(lambda: pool(rig) == [FIRST, SECOND])
    assert site.groups_of(port) > own_groups


def test_the_last_member_is_removed_only_by_force(rig):
    rig.do(API)
    rig.submit(LockHost("cp-1", unsafe=True))
    # Both locks are in one batch, so neither host is the last member when its lock is accepted.
    rig.apply(LockHost("cp-2", unsafe=True))
    rig.run_for(20)
    assert pool(rig) == [FIRST]
    assert "it is the last member" in rig.reads.host("cp-1").waiting_for[0]
    assert rig.reads.host("cp-2").state is State.LOCKED

    rig.do(UnlockHost("cp-1"))
    with pytest.raises(Refused, match="the last member of load-balancer api"):
        rig.apply(LockHost("cp-1", unsafe=True))
    rig.do(LockHost("cp-1", unsafe=True, force=True))
    assert pool(rig) == []


def test_members_follow_a_selector_and_addresses_but_the_last_outstays_its_host(rig, cluster):
    rig.adopt(labels=("front",))
    rig.do(replace(API, members="front=yes"))
    assert pool(rig) == [FIRST]
    rig.do(AssignLabels(host="worker", labels={"front": "yes"}))
    nodes.set_address(cluster, "cp-1", "10.9.0.31")
    rig.relist()
    rig.until(lambda: pool(rig) == ["10.9.0.31", "10.9.0.20"])
    rig.do(ForgetHosts(hosts=("cp-1", "worker")))
    rig.run_for(20)
    assert len(pool(rig)) == 1


def untrusted(rig):
    return [(each.subject, each.hosts, each.keys) for each in Reads(rig.database).status().untrusted_matches]


def test_a_worker_cannot_join_by_a_label_that_its_kubelet_can_set(rig, cluster):
    rig.adopt(labels=("front",))
    rig.do(replace(API, members="front=yes"))
    cluster.patch_node("worker", labels={"front": "yes"})
    rig.relist()
    rig.run_for(20)
    assert pool(rig) == [FIRST] and untrusted(rig) == [("load-balancer api", ("worker",), ("front",))]
    rig.adopt(labels=("front",))
    rig.until(lambda: pool(rig) == [FIRST, "10.9.0.20"])
    assert untrusted(rig) == []
    rig.do(ReleaseLabels(host="worker", keys=("front",)))
    rig.until(lambda: pool(rig) == [FIRST])


def test_a_worker_cannot_join_by_a_role_that_a_rule_or_an_option_reads_from_its_kubelet(rig, cluster):
    rig.conf.set_override("control_plane_labels", ["role=cp"], "lifecycle")
    rig.restart()
    rig.do(API)
    rig.do(SetRule("cp", selector="role=cp", labels={"node-role.kubernetes.io/control-plane": ""}))
    cluster.patch_node("worker", labels={"role": "cp"})
    rig.relist()
    rig.run_for(20)
    assert pool(rig) == [FIRST, SECOND] and len(untrusted(rig)) == 2


def store_as_before_trust(rig, selector):
    """Leave the balancer with this selector and its present members, as an earlier release wrote them."""
    unchecked = "json_remove(body, '$.members[0].untrusted_keys', '$.members[1].untrusted_keys')"
    with rig.database.writing() as connection:
        connection.exec_driver_sql(
            f"UPDATE objects SET body = json_set({unchecked}, '$.spec.selector', ?) "
            "WHERE kind = 'cloud resource'",
            (selector,),
        )
    rig.restart()


def test_a_stored_balancer_keeps_its_members_and_takes_no_more_until_it_is_mended(rig):
    with pytest.raises(Invalid, match="cannot select on !spare"):
        rig.apply(replace(API, members="!spare"))
    rig.do(API)
    store_as_before_trust(rig, "!spare")
    rig.run_for(20)
    assert pool(rig) == [FIRST, SECOND]
    assert untrusted(rig) == [("load-balancer api", ("cp-1", "cp-2", "worker"), ("spare",))]

    rig.adopt(labels=("front",))
    rig.do(replace(API, members="front=yes"))
    rig.until(lambda: pool(rig) == [FIRST])
    assert untrusted(rig) == []


def test_a_drain_waits_for_a_cloud_that_is_out_of_reach_unless_it_is_forced(rig, site):
    rig.do(API)
    with site.in_another_project():
        lock = rig.apply(LockHost("cp-1", unsafe=True))
        rig.run_for(20)
        assert "cannot leave the pool" in rig.progress(lock).waiting_for[0]
        rig.do(LockHost("cp-1", unsafe=True, force=True))
    rig.until(lambda: pool(rig) == [SECOND])


def test_members_stay_through_a_restart_without_kubernetes(serving_rig):
    serving_rig.do(API)
    serving_rig.nodes = []
    serving_rig.restart()
    serving_rig.audit()
    assert pool(serving_rig) == [FIRST, SECOND]


@pytest.mark.parametrize(
    ("addresses", "chosen"),
    [
        (["192.168.0.4", "10.9.0.4"], "10.9.0.4"),
        (["2001:db8::4", "nonsense", "192.168.0.4"], "192.168.0.4"),
        (["2001:db8::4"], None),
    ],
)
def test_a_members_address_is_the_one_that_the_balancer_can_best_reach(addresses, chosen):
    assert address_for("10.9.0.0/24", addresses) == chosen
