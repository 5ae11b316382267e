"""How much room the budgets have, as a command or a reconciler's decision would find it."""

from collections.abc import Mapping

from conductor.engine.runtime.change import Change
from conductor.model.budgets import availability
from conductor.model.budgets.availability import BudgetMember, BudgetMembers, Capacity
from conductor.model.budgets.budgets import HostBudget


def budgets_of(change: Change) -> tuple[HostBudget, ...]:
    """Return the budgets in order of name, as they will be once the change is applied."""
    return tuple(budget for _, budget in sorted(change.objects(HostBudget).items()))


def count_capacity(change: Change) -> tuple[Capacity, Mapping[int, BudgetMember]]:
    """Return the budgets' room as of this command, and how each host counts against them, by host id.

    The queue is served first, so that a new lock cannot take the room which a queued one is about to get.
    """
    context, budgets = change.context, budgets_of(change)
    is_current = context.members_are_current and budgets == budgets_of(Change(context))
    counted_members = context.members if is_current else _all_members(change)
    capacity = counted_members.capacity(change.conf.lifecycle.max_unavailable, budgets)
    hosts, members = change.inventory.hosts.values(), counted_members.of_hosts
    queue = [
        (host.lock.position, host.id) for host in hosts if host.lock and host.queued and not host.conflict
    ]
    for _, host_id in sorted(queue):
        if host_id in members:
            capacity.serve(members[host_id])
    return capacity, members


def _all_members(change: Change) -> BudgetMembers:
    context, members = change.context, BudgetMembers()
    keys = availability.label_keys(budgets_of(change))
    for host in change.inventory.hosts.values():
        members.put(host.id, availability.member_of(host, context.node_of(host), keys, context.roles))
    for name, node in context.nodes.items.items():
        if not change.inventory.lookup("node_name", name):
            members.put(name, availability.member_of(None, node, keys, context.roles))
    return members
