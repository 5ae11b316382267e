"""When many Nodes lose a label at once, a rule changes only a few of them until a person agrees."""

import pytest
from msgspec.structs import replace

from conductor.model.history.events import Caller
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.labels.commands import AssignLabels, RemoveLabels
from conductor.model.rules.commands import ConfirmRule, DeleteRule, SetRule
from conductor.model.watch_events import NodesListed
from conductor.store.commands.command_service import CommandOptions
from tests.scenarios.rules.steps import GPU, add_nodes, concerns, having, relabel


def wipe(rig, names, pause=5):
    for name in names:
        relabel(rig, name, gpu=None)
        rig.pass_time(pause)


def test_a_wipe_strips_a_fifth_of_the_hosts_and_holds_the_rest_until_a_person_agrees(rig):
    names = add_nodes(rig, 25, gpu="true")
    rig.run(GPU)
    wipe(rig, names[:3])
    rig.restart()
    wipe(rig, names[3:15])
    rig.restart()
    wipe(rig, names[15:], pause=1_000)
    assert having(rig, "accel") == names[5:]
    assert "held on 20 hosts" in concerns(rig)[0] and "rule confirm gpu" in concerns(rig)[0]

    assert "20 hosts" in rig.run(ConfirmRule("gpu"), dry_run=True).outcome.caution
    assert rig.run(ConfirmRule("gpu")).synced
    assert having(rig, "accel") == [] and concerns(rig) == []


def test_a_confirmation_also_waits_for_a_host_that_stops_matching_in_the_same_turn(rig):
    *wiped, last = add_nodes(rig, 12, gpu="true")
    rig.run(GPU)
    rig.run(AssignLabels(host=last, labels={"gpu": "true"}))
    wipe(rig, wiped)
    rig.command_service.submit(RemoveLabels(host=last, keys=("gpu",)), CommandOptions(caller=Caller("bob")))
    assert rig.run(ConfirmRule("gpu")).progress.total == 10
    assert having(rig, "accel") == []


def test_a_hold_ends_by_itself_when_the_labels_come_back(rig):
    names = add_nodes(rig, 15, gpu="true")
    rig.run(GPU)
    wipe(rig, names)
    sent = len(rig.writes)
    for name in names:
        relabel(rig, name, gpu="true")
    assert having(rig, "accel") == names and concerns(rig) == []
    assert len(rig.writes) == sent + 3

    relabel(rig, names[-1], gpu=None)
    assert having(rig, "accel") == names[:-1]


def test_hosts_that_leave_a_rule_now_and_then_are_never_held(rig):
    names = add_nodes(rig, 25, gpu="true")
    rig.run(GPU)
    wipe(rig, names, pause=1_000)
    assert having(rig, "accel") == []


def test_setting_a_rule_again_does_not_confirm_its_holds(rig):
    names = add_nodes(rig, 15, gpu="true")
    rig.run(GPU)
    wipe(rig, names)
    rig.run(GPU)
    rig.run(SetRule("other", all=True, labels={"site": "ams"}))
    assert having(rig, "accel") == names[3:]


def test_a_rule_command_in_the_same_turn_does_not_get_round_the_hold(rig):
    names = add_nodes(rig, 15, gpu="true")
    rig.run(GPU)
    for name in names:
        rig.cluster.edit_node(name, labels={"gpu": None})
    rig.run(SetRule("other", all=True, labels={"site": "ams"}))
    assert having(rig, "accel") == names[3:] and having(rig, "site") == names


def test_narrowing_a_selector_asks_first_and_then_holds_nothing(rig):
    add_nodes(rig, 15, gpu="true")
    rig.run(GPU)
    assert "15 hosts" in rig.run(SetRule("gpu", selector="typo", labels={"accel": "a100"})).outcome.caution
    assert having(rig, "accel") == [] and concerns(rig) == []


def test_a_partial_list_strips_nothing_and_forgets_no_host(rig):
    names = add_nodes(rig, 15, gpu="true")
    rig.run(GPU)
    sent = len(rig.writes)
    rig.conductors[-1].inbox.append(NodesListed(rig.cluster.uid, [rig.cluster.nodes[names[0]]]))
    rig.pass_time(2_000)
    assert len(rig.writes) == sent
    assert all(len(rig.host(name).entries) == 2 for name in names)


@pytest.mark.parametrize(("matching", "stripped"), [(1, 1), (2, 1), (8, 1), (10, 2), (29, 5), (60, 10)])
def test_the_hold_starts_at_a_fifth_of_the_hosts_that_matched(rig, matching, stripped):
    names = add_nodes(rig, 60)[:matching]
    rig.run(AdoptHosts(all=True))
    for name in names:
        rig.cluster.edit_node(name, labels={"gpu": "true"})
    rig.run(GPU)
    wipe(rig, names, pause=0)
    assert having(rig, "accel") == names[stripped:]


FENCE = SetRule("fence", selector="!gpu", taints={"no-gpu:NoExecute": ""})


def tainted(rig):
    return [name for name, node in rig.cluster.nodes.items() if node.taints]


def fenced_fleet(rig, count, *rules):
    names = add_nodes(rig, count, gpu="true")
    rig.run(AdoptHosts(all=True))
    for rule in rules or [FENCE]:
        rig.run(rule)
    return names


@pytest.mark.parametrize(
    "rules",
    [
        [FENCE],
        [replace(FENCE, selector="gpu!=true")],
        [SetRule("mark", selector="!gpu", labels={"bad": ""}), replace(FENCE, selector="bad")],
        [SetRule("mark", selector="gpu", labels={"good": ""}), replace(FENCE, selector="!good")],
    ],
    ids=["absent", "unequal", "through a label that comes", "through a label that goes"],
)
def test_a_wipe_taints_a_fifth_of_all_hosts_and_the_labels_return_undoes_that(rig, rules):
    names = fenced_fleet(rig, 29, *rules)
    wipe(rig, names[:3])
    rig.restart()
    wipe(rig, names[3:])
    assert tainted(rig) == names[:5] and "held on 24 hosts" in concerns(rig)[0]
    for name in names:
        relabel(rig, name, gpu="true")
    assert tainted(rig) == [] and concerns(rig) == []


def test_a_wipe_while_no_conductor_runs_is_held_too(rig):
    names = fenced_fleet(rig, 29)
    rig.crash(rig.conductors[-1])
    for name in names:
        rig.cluster.edit_node(name, labels={"gpu": None})
    rig.start()
    rig.settle()
    assert len(tainted(rig)) == 5


def test_confirmed_taints_come_and_still_go_when_the_labels_return(rig):
    names = fenced_fleet(rig, 29)
    wipe(rig, names)
    rig.run(FENCE)
    assert tainted(rig) == names[:5]
    assert rig.run(ConfirmRule("fence")).synced and tainted(rig) == names
    for name in names:
        relabel(rig, name, gpu="true")
    assert tainted(rig) == [] and concerns(rig) == []


def test_deleting_a_rule_ends_its_hold(rig):
    wipe(rig, fenced_fleet(rig, 10))
    rig.run(DeleteRule("fence"))
    assert tainted(rig) == [] and concerns(rig) == []


def test_our_own_commands_cause_no_hold(rig):
    names = fenced_fleet(
        rig, 15, FENCE, replace(GPU, taints={}), SetRule("next", selector="accel", labels={"tier": "a"})
    )
    rig.run(AdoptHosts(all=True, labels=("gpu",)))
    rig.run(RemoveLabels(all=True, keys=("gpu",)))
    assert (tainted(rig), having(rig, "tier"), concerns(rig)) == (names, [], [])
    rig.run(AssignLabels(all=True, labels={"gpu": "true"}))
    assert (tainted(rig), having(rig, "tier")) == ([], names)
    rig.run(DeleteRule("gpu"))
    assert (having(rig, "tier"), concerns(rig)) == ([], [])


def test_nodes_that_register_cause_no_hold_and_wait_for_none(rig):
    names = fenced_fleet(rig, 10, replace(FENCE, adopt=True), replace(GPU, taints={}))
    for name in names[:6]:
        rig.cluster.delete_node(name)
        rig.cluster.add_node(name)
    rig.settle()
    assert (sorted(tainted(rig)), having(rig, "accel"), concerns(rig)) == (names[:6], names[6:], [])

    wipe(rig, names[6:])
    rig.cluster.add_node("new")
    rig.settle()
    assert sorted(tainted(rig)) == ["new", *names[:8]]
    for name in ("new", *names):
        relabel(rig, name, gpu="true")
    assert tainted(rig) == [] and concerns(rig) == []
