"""Lists select hosts by their Nodes' labels, from a summary that costs little to keep."""

import pytest
import sqlalchemy as sa

from conductor.model.errors import Invalid
from conductor.model.hosts.commands import AddHost, AdoptHosts, ForgetHosts
from conductor.model.hosts.views import ListHosts
from conductor.model.labels.commands import AssignLabels
from conductor.model.labels.views import ListLabels
from conductor.model.lifecycle.commands import LockHosts
from conductor.store.reads import Reads, answer


@pytest.fixture
def cluster(rig):
    facts = {"addresses": ("10.0.0.1", "fd00::1"), "kernel": "6.1.0", "kubelet_version": "v1.34.1"}
    rig.cluster.add_node("w1", labels={"zone": "a", "cpus": "8"}, **facts)
    rig.cluster.add_node("w2", labels={"zone": "b", "cpus": "64"})
    rig.cluster.add_node("w3")
    rig.run(AdoptHosts(all=True))
    rig.run(AddHost(hostname="to-come"))
    rig.run(AssignLabels(all=True, labels={"team": "ml"}))
    return rig.cluster


def listed(rig, selector):
    return [host.name for host in Reads(rig.database).hosts(ListHosts(selector=selector)).items]


def summary_writes(rig, work):
    seen = []

    def note(_connection, _cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(rig.database.engine, "before_cursor_execute", note)
    work()
    rig.settle()
    sa.event.remove(rig.database.engine, "before_cursor_execute", note)
    return [each for each in seen if "INTO nodes" in each or "DELETE FROM nodes" in each]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("zone=a", ["w1"]),
        ("zone!=a", ["w2", "w3"]),
        ("!zone", ["w3"]),
        ("cpus>8,team=ml", ["w2"]),
        ("team=ml", ["w1", "w2", "w3", "to-come"]),
    ],
)
def test_a_list_selects_the_hosts_that_a_command_does(rig, cluster, selector, expected):
    preview = rig.run(LockHosts(selector=selector, queue=True), dry_run=True).outcome
    labels = answer(Reads(rig.database), ListLabels(selector=selector)).items

    assert listed(rig, selector) == expected
    assert sorted(entry.host for entry in labels) == sorted(expected)
    assert sorted(preview.hosts) == sorted(expected)


def test_a_selected_list_has_pages_and_may_be_empty(rig, cluster):
    first = Reads(rig.database).hosts(ListHosts(selector="zone", limit=1))
    second = Reads(rig.database).hosts(ListHosts(selector="zone", limit=1, marker=first.next))
    assert [host.name for host in (*first.items, *second.items)] == ["w1", "w2"] and second.next is None
    assert listed(rig, "zone=c") == []


@pytest.mark.parametrize("kind", [ListHosts, ListLabels])
@pytest.mark.parametrize("selector", ["", " ", "a in b"])
def test_an_empty_or_malformed_selector_is_refused(kind, selector):
    with pytest.raises(Invalid, match="selector"):
        kind(selector=selector)


def test_a_host_shows_its_nodes_address_and_versions_and_its_labels_on_request(rig, cluster):
    reads = Reads(rig.database)
    plain, labelled = (reads.hosts(ListHosts(node_labels=each)).items[0] for each in (False, True))
    assert (plain.address, plain.kernel, plain.kubelet_version) == ("10.0.0.1", "6.1.0", "v1.34.1")
    assert plain.node_labels is None
    assert labelled.node_labels == reads.host("w1").node_labels == {"zone": "a", "cpus": "8", "team": "ml"}


def test_a_heartbeat_and_a_restart_write_no_summary_and_a_new_kernel_writes_one(rig, cluster):
    assert summary_writes(rig, lambda: cluster.edit_node("w1", annotations={"seen": "now"})) == []
    assert summary_writes(rig, lambda: cluster.edit_node("w1", ready=False)) == []
    assert summary_writes(rig, rig.restart) == []
    assert len(summary_writes(rig, lambda: cluster.edit_node("w1", kernel="6.12.0"))) == 1
    assert Reads(rig.database).host("w1").kernel == "6.12.0"


def test_the_summaries_follow_what_happened_while_no_conductor_ran_and_leave_with_their_hosts(rig, cluster):
    rig.crash(rig.conductors[-1])
    cluster.edit_node("w3", labels={"zone": "a"})
    cluster.delete_node("w1")
    assert listed(rig, "zone=a") == ["w1"]
    rig.settle()
    assert listed(rig, "zone=a") == ["w3"]

    rig.run(ForgetHosts(hosts=("w3",)))
    assert rig.database.rows("SELECT host_id FROM nodes") == [(rig.host("w2").id,)]
