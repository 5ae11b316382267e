"""Keeps each load balancer's members in step with the hosts, and holds a drain until its host has left."""

from conductor.engine.cloud import records
from conductor.engine.runtime.context import Context
from conductor.engine.runtime.work_queue import WorkQueue
from conductor.model.cloud import members
from conductor.model.cloud.ledger import BalancerSpec, ManagedResource, PoolMember, Spec
from conductor.model.conditions.condition import Condition
from conductor.model.hosts.host import Host


class PoolMembers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._records = records.stored(context)
        # Indexed by load balancer and host, so that one host's change costs the same in any fleet.
        self._eligible: dict[str, dict[int, PoolMember]] = {}
        self._specs: dict[str, Spec] = {}  # What each entry of `_eligible` was built for.
        self._pooled: dict[str, set[int]] = {}
        self._stale = context.add_queue(WorkQueue[str]("members of load balancer"))
        self._stale.subscribe(self._update_members)
        context.inventory.host_changed.subscribe(self._reconcile_host)
        context.inventory.objects.subscribe(ManagedResource, self._reconcile_resource)

    def _reconcile_resource(self, resource_id: str) -> None:
        managed, hosts = self._records.get(resource_id), self._context.inventory.hosts
        # A drain may be waiting for this load balancer to change.
        for host_id in sorted(self._pooled.pop(resource_id, ())):
            if host_id in hosts and hosts[host_id].drain:
                self._context.enqueue(host_id)
        if not (managed and managed.wanted and isinstance(managed.spec, BalancerSpec)):
            self._eligible.pop(resource_id, None)
            self._specs.pop(resource_id, None)
            return
        self._pooled[resource_id] = {member.host_id for member in (*managed.members, *managed.leaving)}
        if resource_id not in self._eligible or self._specs[resource_id] != managed.spec:
            self._specs[resource_id] = managed.spec
            self._eligible[resource_id] = {each.host_id: each for each in eligible(self._context, managed)}
            self._stale.add(resource_id)

    def _reconcile_host(self, host_id: int) -> None:
        host = self._context.inventory.hosts.get(host_id)
        for resource_id, chosen in self._eligible.items():
            before = chosen.pop(host_id, None)
            if member := host and members.member_for(
                self._records[resource_id], host, self._context.node_of(host), self._context.roles
            ):
                chosen[host_id] = member
            if member != before or (host and host.drain and host_id in self._pooled[resource_id]):
                self._stale.add(resource_id)

    def _update_members(self, resource_id: str) -> None:
        managed, hosts = self._records.get(resource_id), self._context.inventory.hosts
        if resource_id not in self._eligible or not (managed and managed.wanted):
            return
        present = (hosts[member.host_id] for member in managed.members if member.host_id in hosts)
        forced = {host.id for host in present if host.drain and host.drain.force}
        updated = members.with_members(managed, self._eligible[resource_id].values(), forced)
        if updated != managed:
            self._context.inventory.objects.put(updated.rechecked(self._context.now()))


def eligible(context: Context, managed: ManagedResource) -> list[PoolMember]:
    found = (
        members.member_for(managed, host, context.node_of(host), context.roles)
        for host in context.inventory.hosts.values()
    )
    return [member for member in found if member]


def pools_holding(context: Context, host: Host, forced: bool) -> list[Condition]:
    """Return a reason for each load balancer that keeps this host from being drained yet."""
    return [
        why
        for managed in records.balancers(context)
        if (why := members.drain_blocker(managed, host.id, forced))
    ]
