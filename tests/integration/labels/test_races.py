"""A removed label stays removed, in each order that the proxy can force."""

import pytest

from tests.integration.support.site import NODE_LIST, STAMP, refusal
from tests.testbed import wait_for

NODE = "/nodes/worker$"


@pytest.fixture
def worker(site):
    site.add_hosts("worker")


def start_audit(site):
    return site.http.post("audits", wait=0)["id"]


def finish(site, command_id):
    assert site.http.get(f"commands/{command_id}", wait=30)["reached"] == "synced"


def writes_of_tier(site):
    return [patch.json["metadata"].get("labels", {}).get("tier") for patch in site.proxy.writes("/nodes")]


@pytest.mark.parametrize("at", ["response", "request"], ids=["after the audit's read", "before it"])
def test_an_audit_does_not_undo_a_removal_that_completes(site, worker, at):
    site.http.assign("worker", {"tier": "gold"})
    listing = site.proxy.hold("GET", NODE_LIST, at=at)
    audit = start_audit(site)
    listing.wait()

    assert site.http.remove("worker", "tier")["reached"] == "synced"
    listing.release()
    finish(site, audit)

    assert site.cluster.labels("worker") == {}
    assert writes_of_tier(site) == ["gold", None]
    assert site.http.get("audits")["items"][0]["repaired"] == 0


def test_an_audit_that_has_found_a_label_missing_does_not_put_it_back_after_its_removal(site, worker):
    site.http.assign("worker", {"tier": "gold"})
    with site.proxy.buffer_watches("/nodes"):
        site.cluster.patch_node("worker", labels={"tier": None})
        reading = site.proxy.hold("GET", NODE, at="response")
        audit = start_audit(site)
        reading.wait()

        assert site.http.remove("worker", "tier")["reached"] == "synced"
        reading.release()
        finish(site, audit)

    assert site.audit()["repaired"] == 0
    assert site.cluster.labels("worker") == {}
    assert writes_of_tier(site).count("gold") == 1


def test_a_removal_is_not_reported_synced_while_a_repair_is_on_its_way(site, worker):
    site.http.assign("worker", {"tier": "gold"})
    repair = site.proxy.hold("PATCH", NODE)
    site.cluster.patch_node("worker", labels={"tier": None})
    repair.wait()

    removal = site.http.remove("worker", "tier", wait=0)
    assert removal["reached"] == "applied"
    repair.release()
    finish(site, removal["id"])

    assert site.cluster.labels("worker") == {}


def test_adds_that_timed_out_get_409_once_the_removals_are_synced(site):
    entries = {"labels": "tier", "taints": "tier:NoSchedule", "annotations": "tier"}
    site.add_hosts(*entries)
    adds = site.proxy.hold("PATCH", lambda request: b"gold" in request.body, times=None)
    for kind, key in entries.items():
        site.http.post(f"{kind}/assign", {"host": kind, kind: {key: "gold"}}, wait=0)
    adds.wait(3)

    # The Nodes never had them, so only the stamp can move a resourceVersion.
    for kind, key in entries.items():
        assert site.http.post(f"{kind}/remove", {"host": kind, "keys": [key]})["reached"] == "synced"
    adds.release()

    assert {add.status for add in adds.requests} == {409}
    assert not any("gold" in str(site.cluster.node(name)) for name in entries)


def test_an_add_whose_answer_was_lost_is_still_removed(site, worker):
    with site.proxy.buffer_watches("/nodes"):
        add = site.proxy.hold("PATCH", NODE, at="response")
        site.http.assign("worker", {"tier": "gold"}, wait=0)
        site.await_labels("worker", {"tier": "gold"})
        removal = site.http.remove("worker", "tier", wait=0)
        add.drop()
        finish(site, removal["id"])
        assert site.cluster.labels("worker") == {}

    # The late events show the label, under an older stamp.
    assert site.audit()["repaired"] == 0
    assert site.cluster.labels("worker") == {}
    assert site.http.host("worker")["sync"] == "synced"


def test_a_late_patch_does_not_reach_a_new_node_of_the_same_name(site, worker):
    add = site.proxy.hold("PATCH", NODE)
    site.http.assign("worker", {"tier": "gold"}, wait=0)
    add.wait()
    removal = site.http.remove("worker", "tier", wait=0)
    site.cluster.delete_node("worker")
    site.cluster.add_node("worker")

    assert add.release() in (409, 422)
    wait_for(lambda: site.http.get(f"commands/{removal['id']}")["reached"] == "synced")
    assert site.cluster.labels("worker") == {}


def test_a_removal_waits_for_an_absent_node_and_applies_to_the_next(site, worker):
    site.http.assign("worker", {"tier": "gold"})
    site.cluster.delete_node("worker")
    site.await_host("worker", node="missing")

    assert site.http.remove("worker", "tier")["reached"] == "applied"
    site.cluster.add_node("worker", labels={"tier": "gold"})

    site.await_host("worker", sync="synced", removing=[])
    assert site.cluster.labels("worker") == {}


def test_a_key_is_anyones_once_its_removal_is_synced(site, worker):
    site.http.assign("worker", {"tier": "gold"})
    site.http.remove("worker", "tier")

    site.cluster.patch_node("worker", labels={"tier": "theirs"})
    site.audit()
    site.http.assign("worker", {"rack": "r1"})

    assert site.cluster.labels("worker") == {"tier": "theirs", "rack": "r1"}
    assert refusal(site.http.remove, "worker", "tier")[0] == 409

    # Without its stamp, the Node could as well have come from a snapshot of etcd.
    site.cluster.patch_node("worker", annotations={STAMP: None})
    assert "label tier" in site.await_host("worker", sync="conflict")["reason"]
    assert site.cluster.labels("worker") == {"tier": "theirs", "rack": "r1"}
