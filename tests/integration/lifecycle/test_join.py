"""Join tokens and join-config. tests/kubeadm gives them to the real kubeadm."""

import json
import shlex

import pytest
import yaml

from tests.integration.support.fleet import CONTROL_PLANE, SECRETS, wait_until_expired
from tests.integration.support.site import STAMP
from tests.testbed import wait_for

OPTIONS = {"lifecycle.token_lifetime": 6, "lifecycle.join_limit": 3_600}
JOINING = {"key": "kube-conductor.dev/unconfigured", "value": "joining", "effect": "NoSchedule"}


@pytest.fixture
def newcomer(fleet):
    name = fleet.new_name()
    fleet.http.post("hosts", {"hostname": name})
    return name


def authenticates(fleet, token):
    client = fleet.control_plane.client(token=token)
    return client.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}).status == 201


def test_the_default_is_a_kubeadm_line_with_a_token_that_works(fleet, newcomer):
    ran = fleet.system.ctl("host", "join-config", newcomer)
    (token,) = fleet.tokens(newcomer)
    assert "kubeadm join" in ran.stdout
    configuration = json.loads(shlex.split(ran.stdout)[-1])
    assert configuration["discovery"]["bootstrapToken"] == {
        # The endpoint comes from cluster-info, so it is not the proxy's.
        "apiServerEndpoint": f"127.0.0.1:{fleet.control_plane.port}",
        "token": token,
        "caCertHashes": [fleet.control_plane.certificates.ca_pin],
    }
    assert configuration["nodeRegistration"] == {"name": newcomer, "taints": [JOINING]}
    assert "the token expires at 20" in ran.stderr
    assert authenticates(fleet, token)


def test_every_format_carries_the_same_token_and_the_hosts_taints(fleet, newcomer):
    fleet.http.post(f"hosts/{newcomer}/taints", {"taints": {"gpu:NoSchedule": "a100"}})
    line = fleet.join_config(newcomer)
    documents = {
        form: yaml.safe_load(fleet.join_config(newcomer, form)["content"])
        for form in ("join-configuration", "cloud-init", "hiera")
    }
    configuration = documents["join-configuration"]
    assert configuration["discovery"]["bootstrapToken"]["token"] == line["token"]
    assert configuration["nodeRegistration"] == {
        "name": newcomer,
        "taints": [{"key": "gpu", "value": "a100", "effect": "NoSchedule"}, JOINING],
    }
    assert json.loads(shlex.split(line["content"])[-1]) == configuration
    assert yaml.safe_load(documents["cloud-init"]["write_files"][0]["content"]) == configuration
    assert documents["hiera"] == {"platform::kubernetes::params::join_cmd": line["content"].strip()}


def test_each_host_has_a_token_of_its_own_which_a_lock_or_a_delete_revokes(fleet, newcomer):
    other = fleet.worker()
    assert fleet.join_config(newcomer)["token"] != fleet.join_config(other)["token"]

    fleet.lock(other)
    wait_for(lambda: not fleet.tokens(other))
    assert fleet.tokens(newcomer)

    fleet.delete(newcomer)
    fleet.reaches(newcomer, "gone")
    assert not fleet.tokens(newcomer)


def test_a_token_is_revoked_when_the_new_node_is_ready_and_not_before(fleet, newcomer):
    token = fleet.join_config(newcomer)["token"]
    fleet.cluster.add_node(newcomer, ready=False)
    assert fleet.reaches(newcomer, "unlocked")["token_expires_at"]
    assert list(fleet.tokens(newcomer)) == [token]

    fleet.cluster.set_ready(newcomer, True)
    wait_for(lambda: "token revoked" in fleet.actions(newcomer))
    assert not fleet.tokens(newcomer)


def test_a_machine_reinstalled_behind_our_back_rejoins_with_a_new_boot_id(fleet):
    name = fleet.worker()
    assert f"Node {name} is still Ready" in fleet.ctl("host", "join-config", name)
    fleet.set_ready(name, None)
    assert not fleet.join_config(name)["notes"]

    fleet.set_ready(name, True)
    assert fleet.host(name)["token_expires_at"], "the same boot is no join"
    fleet.cluster.set_ready(name, True, boot_id="another")
    wait_for(lambda: not fleet.tokens(name))
    assert "joined" in fleet.actions(name)


def test_an_unlock_with_no_node_has_a_token_ready_and_says_what_to_do(fleet, newcomer):
    assert f"'conductorctl host join-config {newcomer}'" in fleet.ctl("host", "unlock", newcomer, status=3)
    assert list(fleet.tokens(newcomer)) == [fleet.join_config(newcomer)["token"]]

    fleet.cluster.add_node(newcomer)
    fleet.reaches(newcomer, "unlocked")
    wait_for(lambda: not fleet.tokens(newcomer))


def test_a_token_is_extended_while_the_join_is_awaited(fleet, newcomer):
    config = fleet.join_config(newcomer)
    wait_until_expired(config["expires_at"])
    assert fleet.tokens(newcomer)[config["token"]] > config["expires_at"]
    assert authenticates(fleet, config["token"])


def test_a_token_that_someone_deleted_is_replaced_and_the_history_says_so(fleet, newcomer):
    first = fleet.join_config(newcomer)["token"]
    fleet.cluster.delete(f"{SECRETS}/bootstrap-token-{first[:6]}")
    second = fleet.join_config(newcomer)["token"]
    assert second != first and authenticates(fleet, second)
    assert "token replaced" in fleet.actions(newcomer)


def test_a_token_that_cannot_be_made_is_explained(fleet, newcomer):
    with fleet.proxy.answer("POST", SECRETS, 403):
        fleet.unlock(newcomer)
        fleet.waits_for(newcomer, "secrets answered 403")
    fleet.waits_for(newcomer, "its token is ready")


def test_join_config_is_refused_while_paused(fleet, newcomer):
    fleet.http.post("pause", {"reason": "maintenance"})
    assert "paused; resume it first" in fleet.refusal(fleet.join_config, newcomer)


def test_a_host_in_conflict_gets_no_token_and_is_not_drained_or_deleted(fleet):
    name = fleet.locked_worker()
    fleet.cluster.patch_node(name, annotations={STAMP: "stranger:1:1"})
    fleet.until(name, lambda host: host["sync"] == "conflict")
    for action in (fleet.join_config, fleet.lock, fleet.reinstall, fleet.delete):
        assert "--take-over" in fleet.refusal(action, name)


def test_a_control_plane_host_is_refused_with_the_reason(fleet):
    name = fleet.worker(labels=CONTROL_PLANE)
    assert "kubeadm join --control-plane" in fleet.ctl("host", "join-config", name, status=1)
    assert not fleet.tokens(name)
