"""Finding the cluster, the shipped RBAC, and leaving the cluster again."""

import subprocess
import sys

import pytest
import yaml

from conductor.kube.access import JOIN_TOKENS, PERMISSIONS
from conductor.model.errors import Invalid, Refused
from conductor.model.labels.stamps import CORDON, STAMP
from conductor.model.lifecycle.join import CreateToken, GetToken
from conductor.model.machines import CreateMachine, MachineView
from conductor.model.meta import InventoryMeta
from conductor.model.requests import Failure
from tests.integration.kubernetes.test_tokens import SOON
from tests.integration.support.kubernetes import connect
from tests.testbed import free_port, manifests


class TestKubeconfig:
    def test_the_environment_comes_before_the_home_directory(self, control_plane, proxy, home, monkeypatch):
        with pytest.raises(Invalid, match="found no kubeconfig"):
            connect(None)
        (home / ".kube").mkdir()
        control_plane.kubeconfig(home / ".kube/config")
        assert connect(None).uid() and not proxy.requests

        monkeypatch.setenv("KUBECONFIG", f"{home}/absent:{proxy.kubeconfig()}")
        kube = connect(None)
        assert not proxy.requests
        assert kube.uid() and proxy.requests

    def test_a_pod_uses_its_service_account(
        self, control_plane, cluster, service_account_token, home, monkeypatch
    ):
        (home / "token").write_text(service_account_token)
        (home / "ca.crt").write_bytes(control_plane.certificates.ca.read_bytes())
        monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(home / "token"))
        monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", str(home / "ca.crt"))
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
        assert connect(None).uid()

        (home / "token").unlink()
        with pytest.raises(Invalid, match="service account: Service token file does not exist"):
            connect(None)
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "")
        with pytest.raises(Invalid, match="KUBERNETES_SERVICE_PORT"):
            connect(None)

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            (None, "does not exist"),
            (b"", "empty"),
            (b"token: [hunter2", "line 1"),
            (b"just words", "cannot use"),
            (b"\xff\xfe\x00", "cannot use"),
            (b"clusters: []", "current-context"),
            (
                b"{current-context: a, contexts: [{name: a, context: {cluster: a}}],"
                b" clusters: [{name: a, cluster: {}}]}",
                "no server",
            ),
        ],
    )
    def test_an_unusable_one_is_refused_in_one_line(self, home, content, cause):
        if content is not None:
            (home / "config").write_bytes(content)
        with pytest.raises(Invalid, match=cause) as raised:
            connect(home / "config")
        message = str(raised.value)
        assert str(home / "config") in message and "\n" not in message and "hunter2" not in message

    def test_an_unknown_context_is_named(self, kubeconfig):
        with pytest.raises(Invalid, match="staging"):
            connect(kubeconfig, "staging")

    def test_a_server_that_is_down_is_named(self, control_plane):
        server = f"https://127.0.0.1:{free_port()}"
        with pytest.raises(Failure, match=rf"^no answer from {server}: .*Connection refused$"):
            connect(control_plane.kubeconfig(server=server)).uid()


class TestPermissions:
    def test_the_shipped_rbac_lacks_nothing(self, kubeconfig):
        assert connect(kubeconfig).missing_permissions() == []

    @pytest.mark.parametrize(
        ("file", "needs"), [("rbac.yaml", PERMISSIONS), ("join-tokens.yaml", [JOIN_TOKENS])]
    )
    def test_the_shipped_rbac_grants_nothing_more(self, file, needs):
        granted = {
            (role["metadata"].get("namespace", ""), group, resource, name, verb)
            for role in yaml.safe_load_all((manifests.DIRECTORY / file).read_text())
            for rule in role.get("rules", ())
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for name in rule.get("resourceNames", [""])
            for verb in rule["verbs"]
        }
        assert granted == {
            (need.namespace, need.group, need.resource, need.name, verb)
            for need in needs
            for verb in need.verbs.split()
        }

    def test_what_another_account_lacks_is_listed(self, control_plane, cluster):
        kube = connect(control_plane.kubeconfig(token=cluster.service_account_token("default")))
        missing = kube.missing_permissions()
        assert "get, list, watch, patch nodes (for all work)" in missing
        assert "create events in namespace default (for Machines)" in missing


class TestUninstall:
    META = InventoryMeta(id="ours", incarnation="first", revision=9)

    def test_it_removes_our_marks_and_nothing_else(self, cluster, proxy, proxy_kubeconfig, machine_crd):
        kube = connect(proxy_kubeconfig)
        for inventory, token_id in (("ours", "aaaaaa"), ("theirs", "bbbbbb")):
            stamp = f"{inventory}:first:3"
            cluster.add_node(
                inventory, labels={"a": "1"}, annotations={STAMP: stamp, CORDON: inventory, "n": "1"}
            )
            kube.perform(CreateToken(token_id, inventory, "owner", inventory, SOON))
            kube.join_secret(token_id, "owner")
            kube.perform(CreateMachine(inventory, stamp, MachineView()))
        theirs, writes = cluster.node("theirs"), len(proxy.writes("/secrets|/machines|/nodes"))
        marks = ["join token aaaaaa", "Machine ours", "the stamp of Node ours"]

        assert list(kube.uninstall(self.META, [], dry_run=True)) == [f"would remove {mark}" for mark in marks]
        assert len(proxy.writes("/secrets|/machines|/nodes")) == writes

        proxy.answer("PATCH", "/nodes/", 409, times=1)
        proxy.answer("PATCH", "/machines/", 409, times=1)
        assert list(kube.uninstall(self.META, [])) == [f"removed {mark}" for mark in marks]
        assert (cluster.labels("ours"), cluster.annotations("ours")) == ({"a": "1"}, {"n": "1"})
        assert not machine_crd.machine("ours") and not kube.perform(GetToken("aaaaaa"))
        assert machine_crd.machine("theirs") and kube.perform(GetToken("bbbbbb"))
        assert cluster.node("theirs") == theirs
        assert list(kube.uninstall(self.META, [])) == []

    def test_it_needs_no_machine_definition(self, cluster, kubeconfig):
        cluster.add_node("w1", annotations={STAMP: "ours:first:3"})
        assert list(connect(kubeconfig).uninstall(self.META, [])) == ["removed the stamp of Node w1"]

    def test_it_refuses_another_cluster(self, kubeconfig):
        with pytest.raises(Refused, match="bound to cluster another"):
            list(
                connect(kubeconfig).uninstall(
                    InventoryMeta(id="ours", incarnation="first", cluster_uid="another"), []
                )
            )


def test_the_typed_client_is_not_loaded():
    code = "import sys, conductor.kube.cluster; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"kubernetes.client.api.core_v1_api", "kubernetes.client.models.v1_node"} & set(loaded.split())


@pytest.mark.parametrize("package", ["conductor.cli.ctl", "conductor.rpc"])
def test_no_module_of_conductorctl_or_of_the_rpc_client_loads_the_library(package):
    code = f"""
import importlib, pkgutil, sys, {package}
for module in pkgutil.walk_packages({package}.__path__, "{package}."):
    if module.name.startswith(("conductor.cli.ctl", "conductor.rpc.client")):
        importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"conductor.cli.ctl.main", "conductor.rpc.client"} & set(loaded)
    assert "kubernetes" not in loaded
