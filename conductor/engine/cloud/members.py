"""Keeping each balancer's members in step with the hosts, and holding a drain until its host has left."""

from conductor.engine.agenda import Agenda
from conductor.engine.world import World
from conductor.model.cloud import members
from conductor.model.cloud.ledger import Member, Row
from conductor.model.hosts import Host


class PoolMembers:
    def __init__(self, world: World) -> None:
        self._world = world
        self._ledger = world.inventory.ledger
        # By row and host, so that a change to one host costs the same in a fleet of any size.
        self._eligible: dict[str, dict[int, Member]] = {}
        self._pooled: dict[str, set[int]] = {}
        self._stale: Agenda[str] = Agenda()
        self._stale.subscribe(self._follow)
        world.agendas.append(self._stale)
        world.inventory.host_changed.subscribe(self._review_host)
        self._ledger.changed.subscribe(self._review_row)
        for row in self._ledger.balancers():
            self._review_row(row.id)

    def _review_row(self, row_id: str) -> None:
        row, hosts = self._ledger.rows[row_id], self._world.inventory.hosts
        # A drain may be waiting for news of this row.
        for host_id in sorted(self._pooled.pop(row_id, ())):
            if host_id in hosts and hosts[host_id].drain:
                self._world.review(host_id)
        if row not in self._ledger.balancers():
            self._eligible.pop(row_id, None)
            return
        self._pooled[row_id] = {member.host_id for member in (*row.members, *row.leaving)}
        if row_id not in self._eligible:
            self._eligible[row_id] = {each.host_id: each for each in eligible(self._world, row)}
            self._stale.add(row_id)

    def _review_host(self, host_id: int) -> None:
        host = self._world.inventory.hosts.get(host_id)
        for row_id, chosen in self._eligible.items():
            before = chosen.pop(host_id, None)
            if member := host and members.member_for(
                self._ledger.rows[row_id], host, self._world.node_of(host)
            ):
                chosen[host_id] = member
            if member != before or (host and host.drain and host_id in self._pooled[row_id]):
                self._stale.add(row_id)

    def _follow(self, row_id: str) -> None:
        row, hosts = self._ledger.rows[row_id], self._world.inventory.hosts
        if row_id not in self._eligible or not row.wanted:
            return
        present = (hosts[member.host_id] for member in row.members if member.host_id in hosts)
        forced = {host.id for host in present if host.drain and host.drain.force}
        if (followed := members.follow(row, self._eligible[row_id].values(), forced)) != row:
            self._ledger.redirect(followed)


def eligible(world: World, row: Row) -> list[Member]:
    found = (members.member_for(row, host, world.node_of(host)) for host in world.inventory.hosts.values())
    return [member for member in found if member]


def pools_holding(world: World, host: Host, forced: bool) -> list[str]:
    return [
        why for row in world.inventory.ledger.balancers() if (why := members.holding_up(row, host.id, forced))
    ]
