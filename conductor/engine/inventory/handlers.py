"""Applying an inventory file, and comparing one with the inventory by trying to apply it."""

from collections import Counter

from conductor.engine.access.scope_check import within_scope
from conductor.engine.inventory.staging import FileStaging
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.model.errors import Forbidden, Refused
from conductor.model.hosts.host import Host, NodeState
from conductor.model.inventory import files
from conductor.model.inventory.commands import ApplyInventory, DiffInventory
from conductor.model.inventory.diffs import InventoryDiff
from conductor.model.inventory.line_errors import LineErrors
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
