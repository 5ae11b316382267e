"""A reinstalled worker rejoins with the real kubeadm, which refuses it when our steps are left out."""

import pytest
import yaml

from tests.integration.support.fleet import wait_until_expired
from tests.kubeadm.machine import Machine
from tests.testbed import wait_for

OPTIONS = {"lifecycle.token_lifetime": 8, "lifecycle.cri_socket": "unix:///none.sock"}
TAINTS = {"gpu=a100:NoSchedule", "kube-conductor.dev/unconfigured=joining:NoSchedule"}


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def reinstalled(fleet):
    name = fleet.worker()
    fleet.http.assign(name, {"tier": "gold"})
    fleet.http.post(f"hosts/{name}/taints", {"taints": {"gpu:NoSchedule": "a100"}})
    fleet.ctl("host", "lock", name)
    fleet.ctl("host", "reinstall", name, "--yes")
    fleet.ctl("host", "unlock", name, status=3)
    return name


def succeeds(ran):
    assert ran.returncode == 0, ran.stderr


def test_a_worker_rejoins_after_lock_reinstall_and_unlock(fleet, reinstalled, machine):
    name = reinstalled
    succeeds(machine.run_line(fleet.system.ctl("host", "join-config", name).stdout))
    assert f"--hostname-override={name}" in machine.kubelet_flags
    assert list(fleet.tokens(name)) == [machine.bootstrap_token]

    fleet.cluster.add_node(name)
    fleet.reaches(name, "unlocked")
    assert fleet.cluster.labels(name) == {"tier": "gold"}
    wait_for(lambda: not fleet.tokens(name))


@pytest.mark.parametrize("form", ["kubeadm", "hiera", "cloud-init"])
def test_each_format_registers_the_taints(fleet, reinstalled, machine, form):
    content = fleet.join_config(reinstalled, form)["content"]
    if form == "cloud-init":
        succeeds(machine.run_configuration(yaml.safe_load(content)["write_files"][0]["content"]))
    elif form == "hiera":
        line = yaml.safe_load(content)["platform::kubernetes::params::join_cmd"]
        succeeds(machine.run_line(f"{line} --v=4"))
    else:
        succeeds(machine.run_line(content))
    assert machine.registered_taints == TAINTS
    assert "unix:///none.sock" in (machine.root / "var/lib/kubelet/config.yaml").read_text()


def test_a_configuration_still_works_after_its_first_expiry_and_registers_the_taints(
    fleet, reinstalled, machine
):
    config = fleet.join_config(reinstalled, "join-configuration")
    wait_until_expired(config["expires_at"])
    succeeds(machine.run_configuration(config["content"]))
    assert machine.registered_taints == TAINTS


def test_without_a_conductor_the_token_expires_and_with_one_again_the_worker_rejoins(
    fleet, reinstalled, machine
):
    old = fleet.join_config(reinstalled, "join-configuration")["content"]
    fleet.system.stop()
    # Without the token cleaner the signature stays, and kubeadm gets as far as it did in StarlingX.
    controllers = fleet.control_plane.controller_manager
    controllers.pause()
    try:
        wait_until_expired(*fleet.tokens(reinstalled).values())
        refused = machine.run_configuration(old)
    finally:
        controllers.resume()
    assert refused.returncode == 1 and "failed to get config map: Unauthorized" in refused.stderr

    wait_for(lambda: not fleet.tokens(reinstalled))
    fleet.system.start()
    succeeds(machine.run_line(fleet.join_config(reinstalled)["content"]))


def test_without_a_reinstall_the_old_node_is_in_the_way(fleet, machine):
    name = fleet.worker()
    config = fleet.join_config(name)
    refused = machine.run_line(config["content"])
    assert refused.returncode == 1 and 'and status "Ready" already exists' in refused.stderr
    assert "still Ready" in config["notes"][0]

    fleet.set_ready(name, None)
    succeeds(machine.run_line(config["content"]))


def test_a_lock_ends_a_token_for_kubeadm(fleet, reinstalled, machine):
    config = fleet.join_config(reinstalled, "join-configuration")
    fleet.lock(reinstalled)
    cluster_info = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
    wait_for(lambda: f"jws-kubeconfig-{config['token'][:6]}" not in fleet.cluster.get(cluster_info)["data"])

    refused = machine.run_configuration(config["content"], max_wait="2s")
    assert refused.returncode == 1 and "could not find a JWS signature" in refused.stderr
