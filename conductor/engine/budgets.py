"""Setting and deleting budgets, and counting the room that they have."""

from collections.abc import Mapping

from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.model import limits
from conductor.model.budgets import availability
from conductor.model.budgets.availability import BudgetMember, BudgetMembers, Capacity
from conductor.model.budgets.budgets import HostBudget
from conductor.model.budgets.commands import DeleteBudget, SetBudget
from conductor.model.errors import Refused
from conductor.model.history.actions import Action
from conductor.model.reasons import Reason
from conductor.model.text import counted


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


@handler
def set_budget(change: Change, command: SetBudget) -> str:
    name, budgets = command.budget, change.objects(HostBudget)
    old = budgets.get(name)
    new = budgets[name] = HostBudget(
        name=name, max_unavailable=str(command.max_unavailable), selector=command.selector, per=command.per
    )
    if len(budgets) > limits.BUDGETS:
        raise Refused(
            f"there are {limits.BUDGETS} budgets already; --per gives one budget to many racks or zones",
            Reason.LIMIT_REACHED,
        )
    if new == old:
        change.notes.append("the inventory has that already")
    else:
        change.put_object(new)
        change.log(Action.SET_BUDGET, old=old.describe() if old else None, new=new.describe(), note=name)
        if old:
            change.show_replacement(old, new, f"this loosens budget {name}", old.loosened_by(new))
    if not change.context.cache_unsynced:
        change.notes += _warnings(change, new)
    return f"set budget {name}"


@handler
def delete_budget(change: Change, command: DeleteBudget) -> str:
    old = change.named(HostBudget, command.budget)
    change.delete_object(HostBudget, old.name)
    change.log(Action.DELETE_BUDGET, old=old.describe(), note=old.name)
    change.ask(f"this deletes budget {old.name} ({old.describe()})")
    return f"delete budget {old.name}"


def _warnings(change: Change, budget: HostBudget) -> list[str]:
    """Return warnings about a selector or label that looks mistyped, or a limit already exceeded."""
    warnings = []
    for tally in count_capacity(change)[0].tallies:
        if tally.name != budget.name:
            continue
        if not tally.size:
            warnings.append("no Node matches it now")
        elif tally.group == f"!{budget.per}":
            warnings.append(
                f"{counted(tally.size, 'Node')} without the label {budget.per} will count as one group"
            )
        if len(tally.out) > tally.allowed:
            warnings.append(f"{tally.title} allows {tally.allowed}, and {len(tally.out)} are out already")
    return warnings[:20]
