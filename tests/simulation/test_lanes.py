"""A small change overtakes a fleet-wide one."""

import pytest

from conductor.model.commands.entries import AssignLabels
from conductor.model.commands.hosts import AdoptHosts
from conductor.model.history import Caller
from conductor.model.sync import PatchNode
from conductor.store.desk import Envelope


@pytest.mark.parametrize("same_turn", [False, True])
def test_one_hosts_patch_does_not_queue_behind_the_fleets(rig, same_turn):
    for number in range(100):
        rig.cluster.add_node(f"node-{number:02}")
    rig.run(AdoptHosts(all=True))

    with rig.holding(PatchNode) as in_flight:
        rig.desk.submit(AssignLabels(all=True, labels={"fleet": "yes"}), Envelope(caller=Caller("admin")))
        if not same_turn:
            rig.settle()
        rig.run(AssignLabels(host="node-99", labels={"urgent": "yes"}))

        assert "node-99" in [flight.request.node.name for flight in in_flight]
        assert len(in_flight) <= rig.conf.kubernetes.workers
