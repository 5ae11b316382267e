"""The real programs, on real OpenStack and Kubernetes."""

import json
import re
import shutil
from pathlib import Path

import pytest
from openstack.exceptions import ConflictException

from conductor.model.owner_tags import Part
from tests.cloud import nodes
from tests.testbed import free_port, wait_for

CREATE = ("lb", "create", "api", "--subnet", "private", "--floating-network", "public")


@pytest.fixture
def control_planes(site, cluster):
    """The Neutron ports of two control-plane hosts."""
    for number in (11, 12):
        nodes.add_control_plane(cluster, f"cp-{number}", f"10.9.0.{number}")
    return [site.new_port(f"10.9.0.{number}") for number in (11, 12)]


def test_a_balancers_whole_life_leaves_the_project_as_it_was(control_planes, system, site):
    def pool():
        return sorted(site.marked(Part.BALANCER)[0].serving)

    def shown():
        return system.http.get("load-balancers/api")

    before = site.listing()
    system.http.adopt()
    site.limit_floating_ips(0)
    refused = system.ctl(*CREATE, "--allow", "192.0.2.0/24", check=False)
    assert (refused.returncode, "Quota exceeded" in refused.stdout + refused.stderr) == (3, True)
    site.limit_floating_ips(1)
    created = system.ctl(*CREATE, "--allow", "192.0.2.0/24")
    (listed,) = json.loads(system.ctl("lb", "list", "-f", "json").stdout)
    assert f"is at {listed['floating_address']}:6443" in created.stdout
    assert pool() == ["10.9.0.11", "10.9.0.12"]
    assert all(listed["parts"][Part.MEMBER_GROUP] in site.groups_of(port) for port in control_planes)

    system.ctl("host", "lock", "cp-11", "--unsafe", "--yes")
    assert pool() == ["10.9.0.12"]
    system.ctl("host", "unlock", "cp-11")
    wait_for(lambda: len(pool()) == 2 and not shown()["waiting_for"], 120)

    site.settle(listed["parts"][Part.BALANCER])
    site.delete(Part.LISTENER, listed["parts"][Part.LISTENER])
    system.http.post("audits")
    wait_for(lambda: shown()["parts"].get(Part.LISTENER) not in (None, listed["parts"][Part.LISTENER]), 120)
    wait_for(lambda: site.marked(Part.BALANCER)[0].listeners[0].pool_id == listed["parts"][Part.POOL], 120)

    assert "--force" in system.ctl("lb", "delete", "api", "--yes", check=False).stderr
    system.ctl("lb", "delete", "api", "--force", "--yes")
    assert site.listing() == before


def test_a_teardown_begun_while_immutable_outlives_kill_9_and_needs_no_kubernetes(system, site):
    before = site.listing()
    system.ctl(*CREATE)
    parts = system.http.get("load-balancers/api")["parts"]
    with site.switch("octavia.hold"):
        site.sdk.load_balancer.update_pool(parts[Part.POOL], name="renamed")
        with pytest.raises(ConflictException, match="immutable"):
            site.sdk.load_balancer.delete_pool(parts[Part.POOL])
        receipt = system.http.post("cloud/teardown")
        wait_for(
            lambda: "PENDING_UPDATE" in str(system.http.get(f"commands/{receipt['id']}")["progress"]), 120
        )
        system.conductor.kill()

    kubeconfig = system.options["kubernetes.kubeconfig"]
    dead = system.directory / "dead.kubeconfig"
    dead.write_text(re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{free_port()}", Path(kubeconfig).read_text()))
    system.options["kubernetes.kubeconfig"] = dead
    system.conductor.start().ready()
    wait_for(lambda: system.http.get(f"commands/{receipt['id']}")["reached"] == "synced", 180)
    assert system.http.get("status")["cluster_error"]
    assert site.listing() == before


def test_with_the_database_lost_the_offline_purge_cleans_up_and_spares_a_second_inventory(
    control_planes, system, deploy, site
):
    other = deploy(env=site.environment, options={"api.command_timeout": 60, "cloud.cluster_name": "other"})
    other.ctl(*CREATE)
    other.stop()
    theirs = site.listing()
    system.http.adopt()
    system.ctl(*CREATE)
    inventory = system.http.get("status")["inventory"]
    system.conductor.kill()
    shutil.rmtree(system.state_dir)

    found = system.manage("cloud-purge").stdout
    assert f"cluster lab: inventory {inventory}, 4 resources" in found
    assert "cluster other: inventory" in found
    assert "--force" in system.manage("cloud-purge", "--inventory", inventory, "--yes", check=False).stderr
    system.manage("cloud-purge", "--inventory", inventory, "--force", "--yes")
    assert site.listing() == theirs
    assert not system.state_dir.exists()


def test_deleting_a_host_deletes_its_server_before_its_node(system, site, cluster):
    server, bystander = site.new_server("w-1"), site.new_server("w-10")
    nodes.add_worker(cluster, "w-1", f"openstack:///{server}")
    system.ctl("host", "adopt", "w-1", "--instances")
    # Nova lists a destroyed server until it has cleaned up. Holding that step gives every run the same list.
    with site.switch("nova.cleanup.hold"):
        with site.switch("nova.hold"):
            receipt = system.http.delete("hosts/w-1", drain="true")
            wait_for(lambda: "is being deleted" in str(system.http.host("w-1")["waiting_for"]), 120)
            assert cluster.node("w-1")
        wait_for(lambda: system.http.get(f"commands/{receipt['id']}")["reached"] == "synced", 120)
        assert site.server_statuses() == {server: "DELETED", bystander: "ACTIVE"}
    assert cluster.list("/api/v1/nodes") == []


def test_bad_credentials_are_named_and_corrected_ones_need_no_restart(system, site):
    site.log_in_as("nobody")
    refusal = system.ctl("cloud", "list", check=False)
    assert refusal.returncode == 1
    assert "requires authentication" in refusal.stderr
    assert "check [openstack] cloud" in refusal.stderr
    site.log_in_as(site.name)
    assert site.sdk.current_project_id in system.ctl("cloud", "list").stderr
