"""Taking in what the watches report, unless it comes from a cluster that is not ours."""

import logging

from conductor.engine.change import Change
from conductor.engine.world import World
from conductor.model.machines import Machine
from conductor.model.nodes import Node
from conductor.model.observations import (
    Changed,
    ClusterFound,
    ClusterLost,
    MachinesListed,
    NodesListed,
    Observation,
)

LOG = logging.getLogger(__name__)


class Sight:
    def __init__(self, world: World) -> None:
        self._world = world
        self._brake = world.brake
        self._blind = world.blind
        world.inventory.header_changed.subscribe(self._review_header)
        world.nodes.changed.subscribe(self._review_node)

    def receive(self, observation: Observation) -> None:
        world = self._world
        match observation:
            case Changed(Node() as node, deleted):
                (world.nodes.drop if deleted else world.nodes.put)(node)
            case Changed(Machine() as machine, deleted):
                (world.machines.drop if deleted else world.machines.put)(machine)
            case MachinesListed(machines):
                world.machines.fill(machines)
                self._review_everything()
            case NodesListed(cluster_uid, nodes):
                world.nodes.fill(nodes if self._meet(cluster_uid) else None)
            case ClusterFound(cluster_uid):
                self._meet(cluster_uid)
            case ClusterLost(reason):
                self._note(f"the cluster cannot be reached: {reason}")

    def _meet(self, cluster_uid: str) -> bool:
        if self._world.inventory.header.cluster_uid is None:
            with Change(self._world) as change:
                change.update_header(cluster_uid=cluster_uid)
                change.log("bind", new=cluster_uid, note="the first cluster that this inventory has met")
        bound = self._world.inventory.header.cluster_uid
        mismatch = (
            f"this inventory belongs to cluster {bound}, not to {cluster_uid}; see 'conductor-manage rebind'"
        )
        self._note(None if cluster_uid == bound else mismatch)
        return cluster_uid == bound

    def _note(self, error: str | None) -> None:
        world = self._world
        news = not world.contacted.is_set() or bool(error) != bool(world.inventory.header.cluster_error)
        if news:
            LOG.log(logging.ERROR if error else logging.INFO, "%s", error or "the cluster answers")
        world.contacted.set()
        world.inventory.update_header(cluster_error=error)
        world.inventory.header_changed.add(None)

    def _review_header(self, _: None) -> None:
        world = self._world
        if (world.brake, world.blind) != (self._brake, self._blind):
            self._brake, self._blind = world.brake, world.blind
            self._review_everything()

    def _review_node(self, name: str) -> None:
        if host := self._world.inventory.lookup("node_name", name):
            self._world.review(host.id)

    def _review_everything(self) -> None:
        world = self._world
        for host_id in world.inventory.hosts:
            world.review(host_id)
        for cache in (world.nodes, world.machines):
            for name in cache.items:
                cache.changed.add(name)
