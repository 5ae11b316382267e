"""A selector means the same hosts to every command, and to the lists."""

import pytest

from conductor.model.hosts.commands import AddHost, ForgetHosts
from conductor.model.hosts.views import ListHosts
from conductor.model.labels.commands import AssignLabels, AssignTaints
from conductor.model.lifecycle.commands import LockHost, LockHosts, UnlockHosts
from conductor.model.rollouts.commands import StartRollout
from conductor.model.status.commands import Pause
from conductor.store.reads import Reads
from tests.scenarios.access.teams import EDITOR, KEY, MAINTAINER, Teams


@pytest.fixture
def site():
    """The Node of ml2 is gone. The inventory manages its team and its rack, but not its zone."""
    with Teams() as site:
        site.must(AssignLabels(selector="team=ml", labels={"rack": "r1"}))
        site.cluster.delete_node("ml2")
        site.settle()
        yield site


def listed(site, selector):
    return [host.name for host in Reads(site.database).hosts(ListHosts(selector=selector)).items]


def labelled(site, selector):
    return site.must(AssignLabels(selector=selector, labels={"a": "b"})).hosts


def tainted(site, selector):
    return site.must(AssignTaints(selector=selector, taints={"a:NoSchedule": ""})).hosts


def locked(site, selector):
    return site.must(LockHosts(selector=selector, unsafe=True)).hosts


def unlocked(site, selector):
    site.must(LockHosts(hosts=("ml1", "ml2", "db1"), unsafe=True))
    return site.must(UnlockHosts(selector=selector)).hosts


def rolled(site, selector):
    site.must(StartRollout("patch", selector=selector, exec=True))
    return list(site.steps())


@pytest.mark.parametrize("choose", [listed, labelled, tainted, locked, unlocked, rolled])
@pytest.mark.parametrize(
    "selector, hosts",
    [
        ("rack=r1", ["ml1", "ml2"]),
        ("team!=db", ["ml1", "ml2"]),
        ("zone=a", ["db1", "ml1"]),
        ("!gpu", ["db1", "ml1"]),  # A label that is not known does not pass for absent.
    ],
)
def test_a_host_with_no_node_is_matched_by_its_known_labels(site, choose, selector, hosts):
    assert sorted(choose(site, selector)) == hosts


def test_the_label_reaches_the_node_that_comes_back(site):
    labelled(site, "rack=r1")
    site.add("ml2")
    site.settle()
    assert site.having("a") == {"ml1": "b", "ml2": "b"}


@pytest.mark.parametrize("choose", [labelled, locked, rolled])
def test_a_host_that_is_being_removed_is_left_out(site, choose):
    site.must(Pause())
    site.must(ForgetHosts(hosts=("ml1",)))
    assert site.host("ml1").state == "forgetting"
    assert list(choose(site, "rack=r1")) == ["ml2"]


def test_limited_tokens_reach_their_own_host_with_no_node(site):
    label = site.must(AssignLabels(selector="rack=r1", labels={KEY: "a"}), caller=EDITOR)
    lock = site.must(LockHosts(selector="rack=r1", queue=True), caller=MAINTAINER)
    assert label.hosts == lock.hosts == ("ml1", "ml2")


def test_limited_tokens_are_refused_a_host_that_is_not_known_to_be_theirs(site):
    site.must(AddHost(hostname="new"))
    site.must(AssignLabels(host="new", labels={"rack": "r1"}))
    assert "change new;" in site.forbidden(AssignLabels(selector="rack=r1", labels={KEY: "a"}), EDITOR)
    assert "change new;" in site.forbidden(LockHosts(selector="rack=r1", queue=True), MAINTAINER)
    site.must(AssignLabels(selector="rack=r1,team=ml", labels={KEY: "a"}), caller=EDITOR)


def test_lock_host_does_what_lock_hosts_does_for_one(site):
    flags = {"force": True, "delete_bare_pods": True, "reason": "disk", "unsafe": True}
    one, many = (
        site.run(command, dry_run=True).outcome
        for command in (LockHost("ml1", **flags), LockHosts(hosts=("ml1",), **flags))
    )
    assert one == many
    assert "--force --delete-bare-pods --unsafe: disk" in one.changes[0]
