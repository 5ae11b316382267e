"""Join tokens, against the real API server and its bootstrap signer."""

import logging
import subprocess
from base64 import b64encode
from datetime import datetime, timedelta, timezone

import pytest

from conductor.kube import join
from conductor.model.lifecycle.join import CreateToken, DeleteToken, ExtendToken, GetToken
from conductor.model.requests import Failure
from tests.integration.support.kubernetes import connect, failure_of
from tests.testbed import isolated_environment, program

SOON = datetime.now(timezone(timedelta(hours=-7))).replace(microsecond=0) + timedelta(hours=2)
CREATE = CreateToken("abc123", "inventory", "owner", "w1", SOON)
CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"


@pytest.fixture
def kube(proxy_kubeconfig):
    return connect(proxy_kubeconfig)


def test_one_authenticates_and_its_secret_is_never_shown(kube, control_plane, caplog):
    caplog.set_level(logging.DEBUG)
    kube.perform(CREATE)
    secret = kube.join_secret("abc123", "owner")

    assert (secret.expires_at, secret.endpoint) == (SOON, f"127.0.0.1:{control_plane.port}")
    review = control_plane.client(token=secret.token).create(
        "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}
    )
    assert "system:bootstrappers:kubeadm:default-node-token" in review["status"]["userInfo"]["groups"]
    assert secret.token.partition(".")[2] not in f"{secret} {secret!r} {caplog.text}"


def test_the_pin_is_the_one_that_kubeadm_computes(kube, control_plane, home):
    kube.perform(CREATE)
    command = ["token", "create", "--print-join-command", f"--kubeconfig={control_plane.admin_kubeconfig}"]
    theirs = subprocess.run(
        [program("kubeadm"), *command],
        env=isolated_environment(home),
        capture_output=True,
        text=True,
        check=True,
    )
    assert kube.join_secret("abc123", "owner").ca_cert_hashes == (theirs.stdout.split()[-1],)


def test_extending_one_keeps_its_secret(kube):
    kube.perform(CREATE)
    token, before = kube.perform(GetToken("abc123")), kube.join_secret("abc123", "owner")
    assert (token.id, token.owner) == ("abc123", "owner")

    kube.perform(ExtendToken(token, later := SOON + timedelta(hours=1)))

    after = kube.join_secret("abc123", "owner")
    assert (after.token, after.expires_at) == (before.token, later)
    assert failure_of(kube, ExtendToken(token, SOON)).stale
    assert failure_of(kube, CREATE).stale


def test_deleting_one_can_be_repeated_and_spares_a_new_one_of_that_name(kube):
    kube.perform(CREATE)
    delete = DeleteToken(kube.perform(GetToken("abc123")))
    kube.perform(delete)
    assert kube.perform(GetToken("abc123")) is None
    kube.perform(delete)
    kube.perform(CREATE)
    kube.perform(delete)
    assert kube.perform(GetToken("abc123"))


def test_a_refusal_that_quotes_the_secret_is_censored(kube, proxy):
    def quote(status):
        secret = proxy.writes()[-1].json["stringData"]["token-secret"]
        status["message"] = f"denied: {secret} {b64encode(secret.encode()).decode()}"

    kube.perform(CREATE)
    proxy.rewrite("POST", "/secrets", quote)
    assert str(failure_of(kube, CREATE)).endswith("denied: *** ***")

    secret = kube.join_secret("abc123", "owner").token.partition(".")[2]
    proxy.answer("PUT", "/secrets/", 403, body={"message": f"{secret} {b64encode(secret.encode()).decode()}"})
    assert str(failure_of(kube, ExtendToken(kube.perform(GetToken("abc123")), SOON))).endswith(": *** ***")


def test_only_a_live_one_is_handed_out_and_only_to_its_owner(kube, proxy):
    with pytest.raises(Failure, match="no longer in the cluster"):
        kube.join_secret("abc123", "owner")
    kube.perform(CREATE)
    with pytest.raises(Failure, match="not made for this host"):
        kube.join_secret("abc123", "stranger")
    past = b64encode(b"2001-01-01T00:00:00Z").decode()
    proxy.rewrite("GET", "/secrets/", lambda secret: secret["data"].update(expiration=past))
    with pytest.raises(Failure, match="has expired"):
        kube.join_secret("abc123", "owner")


def test_it_is_handed_out_only_once_it_is_signed(kube, proxy, monkeypatch):
    def unsigned(found):
        found["data"].pop("jws-kubeconfig-abc123", None)

    kube.perform(CREATE)
    with proxy.rewrite("GET", CLUSTER_INFO, unsigned), monkeypatch.context() as patched:
        patched.setattr(join, "_SIGNING_TIME", 0.3)
        with pytest.raises(Failure, match="bootstrapsigner"):
            kube.join_secret("abc123", "owner")
    assert len(proxy.seen("GET", CLUSTER_INFO)) > 1


@pytest.mark.parametrize("kubeconfig", [None, "", "[", "clusters: []", "clusters: [{cluster: {server: x}}]"])
def test_a_missing_or_broken_cluster_info_says_how_to_publish_one(kube, cluster, proxy, kubeconfig):
    kube.perform(CREATE)
    if kubeconfig is None:
        cluster.delete(CLUSTER_INFO)
    else:
        proxy.rewrite("GET", CLUSTER_INFO, lambda found: found["data"].update(kubeconfig=kubeconfig))
    with pytest.raises(Failure, match=r"kube-public/cluster-info.*kubeadm init phase bootstrap-token"):
        kube.join_secret("abc123", "owner")
