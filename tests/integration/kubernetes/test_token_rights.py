"""What the shipped manifests let the conductor do with the Secrets in kube-system."""

from base64 import b64encode

import pytest

from conductor.kube import tokens
from conductor.model.lifecycle.join import CreateToken, DeleteToken, ExtendToken, GetToken
from conductor.model.meta import InventoryMeta
from tests.integration.kubernetes.test_tokens import CREATE, SOON
from tests.integration.support.kubernetes import connect
from tests.testbed.manifests import SECRETS

VALUE = "hunter2hunter2aa"
TOKEN_TYPE = "bootstrap.kubernetes.io/token"
OURS = {tokens.INVENTORY: "inventory"}
TOKEN_DATA = {
    "token-id": "theirs",
    "token-secret": VALUE,
    "expiration": "2100-01-01T00:00:00Z",
    "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
}


def secret(name, kind=TOKEN_TYPE, data=TOKEN_DATA, **metadata):
    return {"metadata": {"name": name, **metadata}, "type": kind, "stringData": data}


OTHERS = {
    "opaque": secret("password", "Opaque"),
    "opaque with our label and a token's name": secret("bootstrap-token-opaque", "Opaque", labels=OURS),
    "kubeadm's token": secret("bootstrap-token-theirs"),
    "labelled token": secret("bootstrap-token-theirs", labels={"app": "theirs"}),
    "immutable": secret("password", "Opaque") | {"immutable": True},
    "being deleted": secret("password", "Opaque", finalizers=["example.com/backup"]),
}


@pytest.fixture
def conductor(control_plane, service_account_token):
    client = control_plane.client(token=service_account_token)
    yield client
    client.close()


@pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)
def test_no_request_shows_or_changes_another_secret(cluster, conductor, other, request):
    name = other["metadata"]["name"]
    path = f"{SECRETS}/{name}"
    cluster.create(SECRETS, other)
    request.addfinalizer(lambda: cluster.delete(path))
    if "finalizers" in other["metadata"]:
        cluster.delete(path)
        request.addfinalizer(lambda: cluster.patch(path, {"metadata": {"finalizers": None}}))
    before = cluster.get(path)
    copy_value = [{"op": "copy", "from": "/data/token-secret", "path": "/metadata/name"}]
    as_ours = secret(name, data=TOKEN_DATA | {"token-secret": "mine"}, labels=OURS)

    forbidden = [
        conductor.send("GET", path),
        conductor.send("GET", SECRETS),
        conductor.send("GET", SECRETS, watch="true", timeoutSeconds=1),
        conductor.send("DELETE", SECRETS, dryRun="All"),
        conductor.send("PATCH", path, copy_value, headers={"Content-Type": "application/json-patch+json"}),
        conductor.send("PATCH", path, {}, headers={"Content-Type": "application/apply-patch+yaml"}),
    ]
    invalid = [
        conductor.send(method, path, body, **options, **dry_run)
        for dry_run in ({"dryRun": "All"}, {})
        for method, body, options in (
            ("PUT", as_ours, {}),
            ("PUT", other, {}),
            ("PUT", {"metadata": {"name": name}}, {}),
            *(("DELETE", None, {"propagationPolicy": how}) for how in ("Orphan", "Foreground", "Background")),
        )
    ]
    conflict = conductor.send("POST", SECRETS, as_ours)

    assert {each.status for each in forbidden} == {403}
    assert {each.status for each in invalid} == {422}
    assert conflict.status in (409, 422)
    answers = b"".join(each.data for each in (*forbidden, *invalid, conflict))
    assert VALUE.encode() not in answers and b64encode(VALUE.encode()) not in answers
    assert cluster.get(path) == before


def without(key):
    return {name: value for name, value in TOKEN_DATA.items() if name != key}


NAME = "bootstrap-token-abc123"
NOT_JOIN_TOKENS = {
    "a ServiceAccount's token": secret(
        NAME,
        "kubernetes.io/service-account-token",
        labels=OURS,
        annotations={"kubernetes.io/service-account.name": "default"},
    ),
    "another name": secret("cloud-config", labels=OURS),
    "no label": secret(NAME),
    "no expiry": secret(NAME, data=without("expiration"), labels=OURS),
    "an empty expiry": secret(NAME, data=TOKEN_DATA | {"expiration": ""}, labels=OURS),
    "another group": secret(
        NAME, data=TOKEN_DATA | {"auth-extra-groups": "system:bootstrappers:a"}, labels=OURS
    ),
}


@pytest.mark.parametrize("manifest", NOT_JOIN_TOKENS.values(), ids=NOT_JOIN_TOKENS)
def test_nothing_but_a_join_token_can_be_made(cluster, conductor, manifest):
    refusal = conductor.send("POST", SECRETS, manifest)
    assert refusal.status == 422 and "kube-conductor-join-tokens" in refusal.json()["message"]

    conductor.create(SECRETS, secret(NAME, labels=OURS))
    assert conductor.send("PUT", f"{SECRETS}/{NAME}", manifest).status in (400, 422)


def test_the_rights_end_at_kube_system(cluster, conductor):
    for namespace in ("default", "kube-conductor"):
        path = f"/api/v1/namespaces/{namespace}/secrets"
        assert conductor.send("POST", path, secret(NAME, labels=OURS)).status == 403


def test_someone_elses_token_is_seen_to_be_theirs(cluster, kubeconfig):
    cluster.create(SECRETS, OTHERS["kubeadm's token"])
    assert connect(kubeconfig).perform(GetToken("theirs")).owner is None


def test_reading_a_token_leaves_it_as_it_was(cluster, kubeconfig):
    kube = connect(kubeconfig)
    kube.perform(CREATE)
    before = cluster.get(tokens.path(CREATE.id))
    assert kube.perform(GetToken(CREATE.id)).uid == before["metadata"]["uid"]
    assert kube.join_secret(CREATE.id, CREATE.owner)
    assert cluster.get(tokens.path(CREATE.id)) == before


def test_extending_a_token_changes_only_its_expiry(cluster, kubeconfig):
    kube, path = connect(kubeconfig), tokens.path(CREATE.id)
    kube.perform(CREATE)
    theirs = {"annotations": {"a": "1"}, "finalizers": ["example.com/backup"], "labels": {"b": "2"}}
    before = cluster.patch(path, {"metadata": theirs})

    kube.perform(ExtendToken(kube.perform(GetToken(CREATE.id)), SOON.replace(year=2100, day=1)))

    after = cluster.get(path)
    assert after["data"].pop("expiration") != before["data"].pop("expiration")
    for each in (before, after):
        del each["metadata"]["resourceVersion"], each["metadata"]["managedFields"]
    assert after == before


def test_a_token_from_an_earlier_release_is_shown_extended_and_revoked(cluster, kubeconfig):
    data = TOKEN_DATA | {"token-id": "abc123", "usage-bootstrap-signing": "true"}
    cluster.create(SECRETS, secret(NAME, data=data, labels=OURS | {tokens.OWNER: "uuid"}))
    kube = connect(kubeconfig)

    kube.perform(ExtendToken(kube.perform(GetToken("abc123")), SOON))
    shown = kube.join_secret("abc123", "uuid")
    assert (shown.token, shown.expires_at) == (f"abc123.{VALUE}", SOON)

    kube.perform(DeleteToken(kube.perform(GetToken("abc123"))))
    assert cluster.get(f"{SECRETS}/{NAME}") is None


def test_uninstall_finds_a_token_that_a_restored_backup_does_not_know(cluster, kubeconfig):
    data = TOKEN_DATA | {"usage-bootstrap-signing": "true"}
    kubeadms = cluster.create(SECRETS, secret("bootstrap-token-theirs", data=data))
    kube = connect(kubeconfig)
    for token_id, inventory in (("aaaaaa", "ours"), ("bbbbbb", "another")):
        kube.perform(CreateToken(token_id, inventory, "owner", "w1", SOON))
        kube.join_secret(token_id, "owner")

    removed = list(kube.uninstall(InventoryMeta(id="ours", incarnation="second"), []))

    assert removed == ["removed join token aaaaaa"]
    assert cluster.get(tokens.path("theirs")) == kubeadms and cluster.get(tokens.path("bbbbbb"))


def test_check_finds_the_shipped_rights_confined(kubeconfig):
    assert connect(kubeconfig).secret_access() == ([], [])


def test_the_policy_does_not_bind_other_users(cluster):
    assert cluster.send("POST", SECRETS, secret("password", "Opaque"), dryRun="All").status == 201
