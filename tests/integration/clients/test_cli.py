"""conductorctl as an operator uses it, against a real standalone and API server."""

import json
import os
import pty
import re
import signal
import subprocess

import yaml

from tests.testbed import isolated_environment, wait_for
from tests.testbed.deployment import PROGRAMS


def data(system, *words):
    return json.loads(system.ctl(*words, "-f", "json").stdout)


def adopted(system, cluster, names, **details):
    names = cluster.add_nodes(names, **details)
    system.ctl("host", "adopt", *names)
    return names


class Terminal:
    """conductorctl on a pseudo-terminal, with nothing to tell it where the standalone is."""

    def __init__(self, system, *words):
        self._ours, theirs = pty.openpty()
        env = isolated_environment(system.directory) | {"TERM": "xterm", "COLUMNS": "200"}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = subprocess.Popen([PROGRAMS / "conductorctl", *words], env=env, **streams)
        os.close(theirs)
        self._shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def expect(self, text):
        try:
            while text.encode() not in self._shown:
                self._shown += os.read(self._ours, 65_536)
        except OSError:
            raise AssertionError(f"it ended without showing {text!r}: {self._shown}") from None

    def type(self, text):
        os.write(self._ours, text.encode())


def test_entries_are_assigned_listed_released_and_removed(standalone, cluster):
    ctl = standalone.ctl
    adopted(standalone, cluster, ["w1"])
    assert ctl("label", "assign", "w1", "rack=r1", "tier=gold").stdout.endswith("synced\n")
    ctl("taint", "assign", "w1", "dedicated=gpu:NoSchedule")
    ctl("annotation", "assign", "w1", "example.com/owner=Zoë, team=4")
    assert cluster.labels("w1") == {"rack": "r1", "tier": "gold"}
    assert {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"} in cluster.taints("w1")
    assert ctl("label", "list", "-f", "value").stdout == "w1 rack r1 yes\nw1 tier gold yes\n"
    assert ctl("taint", "list", "w1", "-f", "value").stdout == "w1 dedicated gpu NoSchedule yes\n"
    assert data(standalone, "annotation", "list")[0]["value"] == "Zoë, team=4"

    refused = ctl("label", "assign", "w1", "rack=r2", check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "--overwrite" in refused.stderr
    assert "'r1' -> 'r2'" in ctl("label", "assign", "w1", "rack=r2", "--overwrite", "--dry-run").stdout

    ctl("label", "release", "w1", "rack")
    ctl("label", "remove", "w1", "tier")
    ctl("taint", "remove", "w1", "dedicated")
    assert cluster.labels("w1") == {"rack": "r1"}
    assert "dedicated" not in [taint["key"] for taint in cluster.taints("w1")]
    story = [
        (each["actor"], each["old"], each["new"]) for each in data(standalone, "history", "--key", "tier")
    ]
    assert story == [("admin", "gold", None), ("admin", None, "gold")]


def test_a_label_for_an_absent_node_is_unfinished_until_it_registers(standalone, cluster):
    standalone.ctl("host", "add", "w9", "--detail", "location=hall 2")
    standalone.ctl("host", "update", "w9", "--drop-detail", "location", "--detail", "serial=7")
    ran = standalone.ctl("label", "assign", "w9", "rack=r1", check=False)
    assert ran.returncode == 3
    command_id = re.search(r"command show (\S+)'", ran.stderr)[1]
    cluster.add_nodes(["w8"])
    wait_for(lambda: "1 Node not adopted" in standalone.ctl("host", "list").stdout)
    assert (
        standalone.ctl("host", "list", "-f", "value").stdout
        == "w9 added missing pending there is no Node w9\n"
    )

    with Terminal(standalone, "label", "assign", "w9", "rack=r1", "--timeout", "1m") as terminal:
        terminal.expect("there is no Node w9")
        cluster.add_node("w9")
        terminal.expect("synced")
        assert terminal.process.wait() == 0
    assert data(standalone, "command", "show", command_id)["reached"] == "synced"
    assert data(standalone, "host", "show", "w9")["details"] == {"serial": "7"}


def test_removing_from_many_hosts_asks_first(standalone, cluster):
    names = adopted(standalone, cluster, 11, labels={"rack": "r1"})
    standalone.ctl("label", "assign", "--selector", "rack=r1", "tier=gold")
    refused = standalone.ctl("label", "remove", "--all", "tier", check=False)
    assert refused.returncode == 1
    assert "11 hosts" in refused.stderr and "--yes" in refused.stderr

    for answer, code, left in (("n", 1, 11), ("y", 0, 0)):
        with Terminal(standalone, "label", "remove", "--all", "tier") as terminal:
            terminal.expect("Go ahead? [y/N]")
            terminal.type(f"{answer}\n")
            assert terminal.process.wait() == code
        assert sum("tier" in cluster.labels(name) for name in names) == left


def test_a_node_that_goes_missing_during_the_question_is_not_forgotten(standalone, cluster):
    adopted(standalone, cluster, ["w1", "w2"])

    def lose(name):
        cluster.delete_node(name)
        wait_for(lambda: standalone.http.host(name)["node"] == "missing")

    lose("w1")
    with Terminal(standalone, "host", "forget", "--missing") as terminal:
        terminal.expect("Go ahead?")
        lose("w2")
        terminal.type("y\n")
        assert terminal.process.wait() == 0
    assert [host["name"] for host in data(standalone, "host", "list")] == ["w2"]


def test_a_host_is_locked_reinstalled_rejoined_and_deleted(standalone, cluster):
    ctl = standalone.ctl
    adopted(standalone, cluster, ["w1", "w2"])
    ctl("label", "assign", "w1", "rack=r1")
    cluster.add_pod("bare", "w1", owner=None, spec={"terminationGracePeriodSeconds": 0})
    assert "default/bare" in ctl("host", "lock", "w1", "--dry-run").stdout
    with Terminal(standalone, "host", "lock", "w1") as terminal:
        terminal.expect("default/bare has no controller")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait() == 3
    ctl("host", "lock", "w1", "--force")

    assert ctl("host", "reinstall", "w1", check=False).returncode == 1
    assert cluster.node("w1")
    ctl("host", "reinstall", "w1", "--yes")
    assert not cluster.node("w1")
    assert ctl("host", "unlock", "w1", check=False).returncode == 3
    token = data(standalone, "host", "join-config", "w1")["token"]
    assert re.fullmatch(rf".* kubeadm join .*{token}.*\n", ctl("host", "join-config", "w1").stdout)
    user_data = yaml.safe_load(ctl("host", "join-config", "w1", "-f", "cloud-init").stdout)
    assert token in user_data["write_files"][0]["content"]
    assert token not in ctl("host", "join-config", "w1", "--dry-run").stdout

    cluster.add_node("w1")
    ctl("host", "unlock", "w1", "--timeout", "1m")
    assert cluster.labels("w1") == {"rack": "r1"}
    ctl("host", "delete", "w1", "--drain", "--yes")
    assert not cluster.node("w1")
    assert ctl("host", "show", "w1", check=False).returncode == 1


def test_status_gives_the_next_step_and_an_exit_code_for_monitoring(standalone, cluster):
    def status():
        return standalone.ctl("status", check=False)

    adopted(standalone, cluster, ["w1", "w2"])
    assert "checked 2 hosts" in standalone.ctl("audit", "run").stdout
    assert data(standalone, "audit", "list", "--limit", "1")[0]["checked"] == 2
    assert (status().returncode, data(standalone, "status")["ok"]) == (0, True)

    standalone.ctl("pause", "--reason", "etcd upgrade")
    cluster.set_ready("w1", False)
    cluster.patch_node("w2", annotations={"kube-conductor.dev/revision": "other:one:1"})
    ran = wait_for(lambda: "3 things to look at" in (ran := status()).stdout and ran)
    assert ran.returncode == 3
    for text in ("etcd upgrade", "w1: its Node is NotReady", "conductorctl host adopt w2 --take-over"):
        assert text in ran.stdout

    standalone.ctl("resume")
    cluster.set_ready("w1", True)
    standalone.ctl("host", "adopt", "w2", "--take-over", "--yes")
    wait_for(lambda: status().returncode == 0)
    standalone.stop()
    assert status().returncode == 1


def test_https_needs_a_ca_that_is_trusted(deploy, control_plane):
    system = deploy(certificates=control_plane.certificates)
    assert data(system, "host", "list") == []
    for ca_file, cause in (("", "is not trusted"), (system.token_file, "cannot be used")):
        ran = system.ctl("host", "list", "--ca-file", ca_file, check=False)
        assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
        assert cause in ran.stderr
