"""Applying an inventory file, and comparing one with the inventory by trying to apply it."""

from collections import Counter

from conductor.engine.access.scope_check import within_scope
from conductor.engine.inventory.staging import FileStaging
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.model.errors import Forbidden, Refused, Unavailable
from conductor.model.hosts.host import Host, NodeState
from conductor.model.inventory import files
from conductor.model.inventory.commands import ApplyInventory, DiffInventory
from conductor.model.inventory.diffs import HostWithoutNode, InventoryDiff
from conductor.model.inventory.line_errors import LineErrors
from conductor.model.kubernetes import syntax
from conductor.model.near_names import NearNames
from conductor.model.reasons import Reason
from conductor.model.records import replace
from conductor.model.text import counted


@handler
def apply(change: Change, command: ApplyInventory) -> str:
    errors = LineErrors()
    planned = files.plan(command, change.inventory.hosts.values(), errors, change.caller.scope)
    staging = FileStaging(change, command, errors)
    diff = staging.stage(planned)
    errors.check(Refused, Reason.INVENTORY_MISMATCH)
    change.notes, change.caution = list(diff.notes), diff.caution
    change.await_sync([*staging.revised, *_still_syncing(change, command)])
    return f"apply an inventory of {counted(len(command.hosts), 'host')}: {_summary(diff)}"


@handler
def compare(change: Change, command: DiffInventory) -> str:
    errors, hosts = LineErrors(), change.inventory.hosts.values()
    planned = files.plan(command, hosts, errors, change.caller.scope)
    # If it is not clear which hosts the file means, there is nothing to compare.
    errors.check(Refused, Reason.INVENTORY_MISMATCH)
    trial = change.trial()
    try:
        with within_scope(trial, command):
            diff = FileStaging(trial, command, errors).stage(planned)
    except Forbidden as refusal:
        diff = replace(diff, refusals=(*diff.refusals, str(refusal)))
    change.diff = replace(diff, not_in_file=files.not_in_file(command, hosts))
    return f"compare an inventory of {counted(len(command.hosts), 'host')}: {_summary(diff)}"


def _still_syncing(change: Change, command: ApplyInventory) -> list[Host]:
    """Return the file's hosts whose Nodes still lack an earlier change, so a repeated apply waits too."""
    names = {wanted.name for wanted in command.hosts}
    return [
        host
        for host in change.inventory.hosts.values()
        if host.revision > host.delivered_revision
        and host.node is not NodeState.MISSING
        and not names.isdisjoint((host.uuid, host.hostname, host.node_name))
    ]


def _summary(diff: InventoryDiff) -> str:
    entries = [each for host in diff.hosts for each in host.entries]
    objects = Counter(("set" if each.new else "delete", each.kind) for each in diff.objects)
    counts = (
        ("add", sum(host.added for host in diff.hosts), "host"),
        ("set", sum(each.new is not None and not each.unmanaged for each in entries), "value"),
        ("overwrite", sum(each.unmanaged for each in entries), "unmanaged value"),
        ("remove", sum(each.new is None for each in entries), "value"),
        ("change", sum(host.bmc is not None for host in diff.hosts), "BMC"),
        *((verb, count, kind) for (verb, kind), count in objects.items()),
    )
    return ", ".join(f"{verb} {counted(count, noun)}" for verb, count, noun in counts if count) or "no change"


_SEARCHES = 200  # Near names are sought for this many hosts, so that a new fleet does not delay the queue.


def hosts_without_node(change: Change, command: ApplyInventory) -> dict[str, HostWithoutNode]:
    """Return the file's hosts that have never had a Node, by their names in the file.

    If the Nodes cannot be read, return nothing, or raise `Unavailable` if the command requires Nodes.
    """
    stored = files.by_name(change.inventory.hosts.values())
    node_names, never_joined = {}, []
    for wanted in command.hosts:
        host = stored.get(wanted.name)
        default = wanted.node_name or syntax.default_node_name(wanted.name)
        node_names[wanted.name] = host.node_name if host else default
        if host is None or host.node_uid is None:
            never_joined.append(wanted.name)
    try:
        nodes = change.nodes() if never_joined else {}
    except Unavailable:
        if command.require_nodes:
            raise
        return {}
    missing = [name for name in never_joined if node_names[name] not in nodes]
    # A Node that the file names already is not the one that a mistyped name stands for.
    near = NearNames(nodes.keys() - node_names.values() if missing else ())
    return {
        name: HostWithoutNode(name, near.of(node_names[name] or name) if number < _SEARCHES else ())
        for number, name in enumerate(missing)
    }
