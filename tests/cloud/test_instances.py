"""Hosts that are bound to instances. Kubernetes is real here, and the cloud is the model."""

import pytest

from conductor.model.cloud.commands import TeardownCloud
from conductor.model.errors import Invalid, NotFound, Refused
from conductor.model.history.undo import Undo
from conductor.model.hosts.commands import ForgetHosts, UpdateHost
from conductor.model.hosts.instances import InstanceId
from conductor.model.lifecycle.commands import DeleteHost
from conductor.model.owner_tags import System
from tests.cloud import nodes

DELETE = DeleteHost("w-1", drain=True)
UUID = "0b9c6c1e-6f0a-4c56-9f6e-3d1f4e1f2a77"


@pytest.fixture
def server(site):
    site.new_server("w-10")
    return site.new_server("w-1")


@pytest.fixture
def rig(kube_rig, cluster, server):
    nodes.add_worker(cluster, "w-1", f"openstack:///{server}")
    kube_rig.relist()
    kube_rig.adopt(instances=True)
    return kube_rig


def servers(site):
    return [each.name for each in site.project.all("server")]


def has_node(cluster):
    return bool(cluster.list("/api/v1/nodes", fieldSelector="metadata.name=w-1"))


def test_deleting_a_host_drains_it_then_deletes_the_instance_and_only_then_the_node(
    rig, site, cluster, server
):
    assert rig.reads.host("w-1").instance.scope == site.project.scope
    cluster.add_pod("web", "w-1")
    with site.switch("nova.hold"):
        deletion = rig.apply(DELETE)
        assert f"and instance {server} in OpenStack project" in deletion.outcome.caution
        rig.run_for(10)
        assert not rig.cloud_writes()
        cluster.finish_pod("web")
        rig.run_for(10)
        rig.restart()
        rig.run_for(20)
        assert rig.progress(deletion).waiting_for == (
            f"w-1: delete instance: instance {server} is being deleted",
        )
        assert has_node(cluster)
    rig.finish(deletion)
    assert (servers(site), has_node(cluster)) == (["w-10"], False)
    assert f"w-1: cloud: delete instance {server}" in rig.history()


def test_an_instance_that_is_not_found_is_success_only_in_its_own_project(rig, site, cluster, server):
    site.delete("server", server)
    with site.in_another_project():
        deletion = rig.apply(DELETE)
        assert "but the credentials are for" in rig.stall(deletion)
        assert has_node(cluster)
    rig.finish(deletion)
    assert not has_node(cluster)


def test_a_locked_server_blocks_with_the_clouds_words_until_it_is_kept(rig, site, cluster, server):
    site.lock_server(server)
    assert f"Instance {server} is locked" in rig.stall(rig.apply(DELETE))
    rig.run_for(300)
    assert sum(line.startswith(f"w-1: cloud blocked: instance {server}") for line in rig.history()) == 1
    rig.do(DeleteHost("w-1", keep_instance=True))
    assert (servers(site), has_node(cluster)) == (["w-10", "w-1"], False)


def test_a_deletion_that_ends_in_error_is_asked_again(rig, site):
    with site.switch("nova.fail"):
        deletion = rig.apply(DELETE)
        assert "but it does not happen" in rig.stall(deletion)
    rig.finish(deletion)
    assert servers(site) == ["w-10"]


def test_keeping_the_instance_outlasts_a_repeat_of_the_command(rig, site, cluster):
    cluster.add_pod("web", "w-1")
    rig.apply(DeleteHost("w-1", drain=True, keep_instance=True))
    deletion = rig.apply(DELETE)
    cluster.finish_pod("web")
    rig.finish(deletion)
    assert servers(site) == ["w-10", "w-1"]


def test_a_provider_id_that_differs_blocks_the_deletion(kube_rig, site, cluster, server):
    rig = kube_rig
    cluster.add_node("w-1")
    cluster.add_pod("web", "w-1")
    rig.relist()
    rig.adopt()
    rig.apply(UpdateHost("w-1", instance=server))
    deletion = rig.apply(DELETE)
    rig.run_for(5)
    cluster.patch_node("w-1", {"spec": {"providerID": f"openstack:///{UUID}"}})  # The watch misses this.
    cluster.finish_pod("web")

    assert f"its Node's providerID is 'openstack:///{UUID}'" in rig.stall(deletion)
    with pytest.raises(Refused, match="--keep-instance"):
        rig.apply(DELETE)
    assert "providerID" in " ".join(rig.do(TeardownCloud(instances=True)).outcome.notes)
    assert (servers(site), has_node(cluster)) == (["w-10", "w-1"], True)


def test_forgetting_a_bound_host_asks_and_an_undo_binds_it_again(rig, server):
    forgotten = rig.do(ForgetHosts(hosts=("w-1",)))
    assert forgotten.outcome.caution == "the inventory loses the bound instance of w-1"
    assert not rig.listing().items
    rig.do(Undo(command_id=forgotten.id))
    assert [each.id for each in rig.listing().items] == [server]


def test_forgetting_missing_hosts_skips_bound_ones(rig, cluster, server):
    cluster.delete_node("w-1")
    rig.relist()
    assert "bound to an instance" in rig.do(ForgetHosts(missing=True)).outcome.notes[0]
    assert [(each.id, each.cloud) for each in rig.listing().items] == [(server, "ACTIVE")]
    rig.apply(UpdateHost("w-1", instance=""))
    assert rig.do(ForgetHosts(missing=True)).outcome.hosts == ("w-1",)


def test_binding_needs_an_instance_that_exists_and_is_no_other_hosts(rig, site, cluster, server):
    nodes.add_worker(cluster, "twin", f"openstack://RegionOne/{server}")
    nodes.add_worker(cluster, "stale", f"openstack:///{UUID}")
    nodes.add_worker(cluster, "k3s", "k3s://k3s")
    rig.relist()
    assert len(rig.adopt(instances=True).outcome.notes) == 3
    assert [rig.reads.host(name).instance for name in ("twin", "stale", "k3s")] == [None] * 3
    with pytest.raises(Refused, match="bound to w-1 already"):
        rig.apply(UpdateHost("twin", instance=server))
    with pytest.raises(NotFound, match=f"there is no instance {UUID}"):
        rig.apply(UpdateHost("stale", instance=UUID))

    rig.apply(UpdateHost("k3s", instance=site.new_instance("k3s")))
    rig.do(DeleteHost("k3s", drain=True))
    rig.do(DeleteHost("twin", drain=True))
    assert (site.account.instances, servers(site)) == ({}, ["w-10", "w-1"])


@pytest.mark.parametrize(
    ("text", "system", "found"),
    [
        (f"openstack:///{UUID}", System.OPENSTACK, UUID),
        (UUID.upper(), System.OPENSTACK, UUID),
        ("aws:///eu-west-1a/i-0abc1234def567890", System.AWS, "i-0abc1234def567890"),
        ("aws:////i-0abc1234", System.AWS, "i-0abc1234"),
        ("aws:///i-0abc1234", System.AWS, "i-0abc1234"),
    ],
)
def test_every_form_of_a_provider_id_is_read(text, system, found):
    assert InstanceId.parse(text) == InstanceId(system, found)


@pytest.mark.parametrize("text", ["w-1", f"gce://project/zone/{UUID}", f"{UUID}/action", f"{UUID}\n"])
def test_nothing_but_an_id_names_an_instance(text):
    with pytest.raises(Invalid, match="does not name an instance"):
        UpdateHost("w-1", instance=text)
