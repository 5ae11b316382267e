"""A cluster that has rbac.yaml without the optional join-tokens.yaml, and the upgrade to that."""

import json

import pytest

from tests.integration.support.fleet import Fleet
from tests.integration.support.site import SLOW_MACHINE_OPTIONS, SharedStandalone
from tests.testbed import ControlPlane, KubeProxy, manifests, wait_for
from tests.testbed.deployment import Deployment
from tests.testbed.manifests import SECRETS

APPLY = "apply etc/kubernetes/join-tokens.yaml"
# The Role and its binding, as releases up to 0.2.0 shipped them.
OLD_ROLE = """
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kube-conductor, namespace: kube-system}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kube-conductor, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-conductor}
subjects:
  - {kind: ServiceAccount, name: kube-conductor, namespace: kube-conductor}
"""


@pytest.fixture(scope="module")
def control_plane():
    """A cluster of this module's own, since its tests change the conductor's rights."""
    with ControlPlane() as control_plane:
        yield control_plane


@pytest.fixture(scope="module")
def token(control_plane):
    return manifests.install_rbac(control_plane, join_tokens=False)


@pytest.fixture
def fleet(control_plane, token):
    control_plane.reset()
    control_plane.kubectl("delete", "--ignore-not-found", "-f", manifests.DIRECTORY / "join-tokens.yaml")
    upgrade_rbac(control_plane, token)
    with (
        KubeProxy(control_plane) as proxy,
        Deployment(proxy.kubeconfig(token=token), options=SLOW_MACHINE_OPTIONS) as deployment,
    ):
        yield Fleet(SharedStandalone(deployment, proxy, control_plane.cluster), control_plane)
        print(log := deployment.logs())
        assert "Traceback" not in log


def wait_until_create_answers(control_plane, token, status):
    client = control_plane.client(token=token)
    wait_for(lambda: client.send("POST", SECRETS, {"metadata": {"name": "a"}}, dryRun="All").status == status)
    client.close()


def apply_old_role(control_plane, token, *flags):
    control_plane.kubectl("delete", "role", "kube-conductor", "--namespace=kube-system")
    control_plane.kubectl("apply", *flags, "-f", "-", input=OLD_ROLE)
    wait_until_create_answers(control_plane, token, 201)


def upgrade_rbac(control_plane, token, *flags):
    control_plane.kubectl("apply", *flags, "-f", manifests.DIRECTORY / "rbac.yaml")
    wait_until_create_answers(control_plane, token, 403)


def check(fleet):
    findings = json.loads(fleet.system.manage("check", "-f", "json", check=False).stdout)
    return {each["subject"]: each for each in findings}


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])
def test_check_fails_until_applying_the_new_file_has_emptied_the_old_role(fleet, token, flags):
    apply_old_role(fleet.control_plane, token, *flags)
    found = check(fleet)["Secrets"]
    assert not found["ok"] and "get, list, patch, create, delete any Secret" in found["detail"]
    assert "rbac.yaml" in found["mend"]

    upgrade_rbac(fleet.control_plane, token, *flags)
    found = check(fleet)
    assert all(each["ok"] for each in found.values()), found
    assert "needs the optional join-tokens.yaml" in found["Secrets"]["detail"]


def test_check_fails_if_the_role_is_bound_without_its_policy(fleet, token):
    manifests.install_join_tokens(fleet.control_plane, token)
    assert "only our own join tokens" in check(fleet)["Secrets"]["detail"]

    fleet.control_plane.kubectl("delete", "validatingadmissionpolicybinding", "kube-conductor-join-tokens")
    wait_until_create_answers(fleet.control_plane, token, 201)
    found = check(fleet)["Secrets"]
    assert not found["ok"] and "create, update, delete any Secret" in found["detail"]


def test_join_config_says_what_to_apply_and_works_once_that_is_done(fleet, token):
    name = fleet.worker()
    assert APPLY in fleet.ctl("host", "join-config", name, status=1)
    assert fleet.http.send("POST", f"hosts/{name}/join-config", {}).json()["reason"] == "TokensForbidden"

    manifests.install_join_tokens(fleet.control_plane, token)
    assert [fleet.join_config(name)["token"]] == list(fleet.tokens(name))


def test_a_host_is_reinstalled_rejoins_by_other_means_and_is_deleted(fleet):
    name = fleet.locked_worker()
    fleet.http.assign(name, {"tier": "gold"})
    fleet.ctl("host", "reinstall", name, "--yes")
    assert APPLY in fleet.ctl("host", "unlock", name, status=3)

    fleet.cluster.add_node(name, boot_id="another")
    fleet.reaches(name, "unlocked")
    assert fleet.cluster.labels(name) == {"tier": "gold"}

    fleet.ctl("host", "delete", name, "--drain", "--yes")
    assert fleet.cluster.node(name) is None
    assert not [action for action in fleet.actions(name) if "token" in action]
    assert "WARNING" not in fleet.log()
    fleet.system.stop()
    fleet.system.manage("uninstall", "--yes")


def test_a_rollout_reinstalls_a_host_that_rejoins_by_other_means(fleet):
    name, _ = fleet.worker(), fleet.worker()
    fleet.http.post("rollouts", {"rollout": "os", "hosts": [name], "reinstall": True}, wait=0)
    wait_for(lambda: "recovering" in str(fleet.http.get("rollouts/os")))
    fleet.cluster.add_node(name, boot_id="another")
    wait_for(lambda: fleet.http.get("rollouts/os")["state"] == "finished")


@pytest.mark.parametrize("end", ["rights are granted", "token goes"])
def test_a_token_from_before_the_upgrade_is_never_taken_for_revoked_while_it_works(fleet, token, end):
    apply_old_role(fleet.control_plane, token)
    name = fleet.locked_worker()
    live = fleet.join_config(name)["token"]
    upgrade_rbac(fleet.control_plane, token)

    fleet.system.stop()
    assert APPLY in fleet.system.manage("uninstall", "--yes", check=False).stderr
    fleet.system.start()
    fleet.delete(name)
    assert fleet.waits_for(name, APPLY, live[:6])["step"] == "revoke tokens"

    if end == "token goes":
        fleet.cluster.delete(f"{SECRETS}/bootstrap-token-{live[:6]}")
    else:
        manifests.install_join_tokens(fleet.control_plane, token)
    fleet.until(name, lambda host: host["state"] == "gone", 60)
    assert not fleet.tokens(name)
