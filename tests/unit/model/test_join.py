"""A join token's life, and the forms in which it is handed out."""

import os
import re
import subprocess
from datetime import timedelta
from random import Random

import pytest
import yaml
from msgspec.structs import replace

from conductor.model.hosts.host import Join
from conductor.model.kubernetes.nodes import Node, Taint
from conductor.model.lifecycle import join
from conductor.model.lifecycle.join_config import JoinConfig, JoinFormat, render
from tests.unit.model import samples
from tests.unit.model.samples import NOW

HOUR = timedelta(hours=1)
OLD = Node("w1", "old-uid", 1, ready=True, boot_id="old-boot")
WAITING = join.awaiting(samples.host(), OLD, NOW + HOUR, Random(0))


class TestToken:
    def test_its_id_is_one_that_kubernetes_takes(self):
        assert re.fullmatch("[a-z0-9]{6}", WAITING.join.token_id)

    @pytest.mark.parametrize(
        ("node", "joined"),
        [
            (None, False),
            (OLD, False),
            (replace(OLD, uid="new", ready=False), False),
            (replace(OLD, uid="new"), True),
            (replace(OLD, boot_id="new"), True),
        ],
    )
    def test_a_join_is_a_ready_node_with_a_new_uid_or_boot_id(self, node, joined):
        assert join.joined(WAITING, node) is joined

    def test_a_node_that_returns_before_a_token_exists_is_the_old_kubelet(self):
        assert not join.joined(replace(WAITING, awaiting_install=True), replace(OLD, uid="new"))

    def test_asking_again_keeps_it_and_waits_longer(self):
        again = join.awaiting(WAITING, OLD, NOW + 2 * HOUR, Random(1))
        assert again.join == replace(WAITING.join, until=NOW + 2 * HOUR) and not again.spent_tokens

    def test_one_that_was_used_is_spent_and_replaced(self):
        again = join.awaiting(WAITING, replace(OLD, uid="new"), NOW + HOUR, Random(1))
        assert again.spent_tokens == (WAITING.join.token_id,)
        assert again.join.token_id != WAITING.join.token_id and again.join.old_uid == "new"

    def test_revoking_can_be_repeated(self):
        revoked = join.revoked(join.revoked(WAITING))
        assert (revoked.join, revoked.spent_tokens) == (None, (WAITING.join.token_id,))

    def test_it_is_renewed_half_way_through_its_life_and_not_past_the_limit(self):
        start = NOW + timedelta(microseconds=5)
        awaited, now, expiries = Join("abc123", start + 2 * HOUR, None, None), start, []
        for _ in range(3):
            now = join.renew_at(awaited, HOUR, now)
            awaited = replace(awaited, expires_at=join.next_expiry(awaited, HOUR, now), checked=True)
            expiries.append((awaited.expires_at - NOW) / HOUR)
        assert expiries == [1, 1.5, 2]
        assert join.renew_at(awaited, HOUR, now) == awaited.until


CONFIG = JoinConfig(
    host="w1",
    node_name="w1",
    endpoint="[fd00::1]:6443",
    ca_cert_hashes=("sha256:aa", "sha256:bb"),
    token="abc123.0123456789abcdef",
    expires_at=NOW,
    format=JoinFormat.KUBEADM,
)
TAINTS = [Taint("gpu", "NoSchedule", "a100"), Taint("new", "NoExecute")]


def rendered(form, **fields):
    return render(replace(CONFIG, format=form, **fields), TAINTS)


class TestConfig:
    def test_the_command_hands_kubeadm_the_configuration_and_any_flags_that_follow(self, tmp_path):
        (tmp_path / "kubeadm").write_text('#!/bin/sh\necho "$@" >&2; cat')
        (tmp_path / "kubeadm").chmod(0o755)
        endpoint = "a'; b $c %s \\n `d`:1"
        line = rendered(JoinFormat.KUBEADM, endpoint=endpoint)
        ran = subprocess.run(
            f"env {line.strip()} --v=4",  # env stands in for sudo.
            shell=True,
            env={"PATH": f"{tmp_path}:{os.defpath}"},
            capture_output=True,
            text=True,
        )
        assert line.count("\n") == 1 and ran.stderr == "join --config /dev/stdin --v=4\n"
        configuration = rendered(JoinFormat.JOIN_CONFIGURATION, endpoint=endpoint)
        assert yaml.safe_load(ran.stdout) == yaml.safe_load(configuration)

    def test_hiera_holds_the_command_under_sysinvs_key(self):
        command = rendered(JoinFormat.KUBEADM).strip()
        assert yaml.safe_load(rendered(JoinFormat.HIERA)) == {
            "platform::kubernetes::params::join_cmd": command
        }

    def test_the_configuration_registers_the_node_with_its_taints(self):
        document = yaml.safe_load(rendered(JoinFormat.JOIN_CONFIGURATION))
        assert document["discovery"]["bootstrapToken"] == {
            "apiServerEndpoint": CONFIG.endpoint,
            "token": CONFIG.token,
            "caCertHashes": ["sha256:aa", "sha256:bb"],
        }
        assert document["nodeRegistration"] == {
            "name": "w1",
            "taints": [
                {"key": "gpu", "effect": "NoSchedule", "value": "a100"},
                {"key": "new", "effect": "NoExecute"},
            ],
        }

    def test_cloud_init_writes_that_configuration_for_root_alone_and_runs_it(self):
        text = rendered(JoinFormat.CLOUD_INIT)
        (file,), (command,) = (yaml.safe_load(text)[key] for key in ("write_files", "runcmd"))
        assert text.startswith("#cloud-config\n") and file["permissions"] == "0600"
        assert yaml.safe_load(file["content"]) == yaml.safe_load(rendered(JoinFormat.JOIN_CONFIGURATION))
        assert command == ["kubeadm", "join", "--config", file["path"]]

    @pytest.mark.parametrize("name", ["y", "n", "no", "null", "1e3", "0o7"])
    def test_a_name_that_reads_as_another_type_is_quoted(self, name):
        assert re.search(rf"name: ['\"]{name}['\"]", rendered(JoinFormat.JOIN_CONFIGURATION, node_name=name))

    @pytest.mark.parametrize("form", JoinFormat)
    def test_every_format_names_the_runtimes_socket_if_one_is_given(self, form):
        assert "criSocket" not in rendered(form)
        text = render(replace(CONFIG, format=form), TAINTS, cri_socket="unix:///run/crio.sock")
        assert re.search(r"criSocket\W+unix:///run/crio.sock", text)

    def test_logging_one_shows_no_secret(self):
        config = replace(CONFIG, content=rendered(JoinFormat.KUBEADM))
        assert "0123456789abcdef" not in f"{config} {config!r}"
