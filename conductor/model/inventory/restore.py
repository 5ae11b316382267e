"""Resetting an inventory that is restored from a backup, or moved to another cluster."""

from datetime import datetime

from conductor.model.hosts import states, steps
from conductor.model.hosts.host import Host, NodeState, Sync
from conductor.model.hosts.states import State, Trigger
from conductor.model.lifecycle import join
from conductor.model.meta import InventoryMeta, PauseRecord
from conductor.model.records import replace


def next_incarnation(
    old: InventoryMeta, incarnation: str, actor: str, now: datetime, backed_up: datetime
) -> InventoryMeta:
    """Return the metadata of a restored inventory, which is paused and has a new incarnation.

    A Node whose stamp has the old incarnation and a later revision than the backup's then shows that changes
    were lost.
    """
    return InventoryMeta(
        id=old.id,
        incarnation=incarnation,
        earlier_incarnations={**old.earlier_incarnations, old.incarnation: old.revision},
        revision=old.revision + 1,
        last_host_id=old.last_host_id,
        pause=PauseRecord(
            actor, now, f"restored from a backup of {backed_up:%Y-%m-%dT%H:%M:%SZ}", after_restore=True
        ),
        cluster_uid=old.cluster_uid,
        audits_started=old.audits_started,
    )


def restored(host: Host) -> Host:
    return replace(with_node_unknown(host), restored=True)


def with_node_unknown(host: Host) -> Host:
    """Return the host with its Node marked unknown, and no deletion, reinstall or queued lock.

    The Node may not be the one that we knew, so an earlier consent to delete it no longer holds.
    """
    if host.queued:
        host = replace(host, lock=None, drain=None, operation=None)
    host = replace(
        join.without_reinstall(host),
        node=NodeState.UNKNOWN,
        sync=Sync.CONFLICT if host.conflict else Sync.PENDING,
        reason=host.conflict or "its Node has not been seen yet",
        operation=steps.ending_with_drain(host.operation),
    )
    if not states.allows(host.state, Trigger.CANCELLED):
        return host
    state = states.after(host.name, host.state, Trigger.CANCELLED)
    return replace(host, state=state, operation=None, drain=None)


def unfinished(host: Host) -> str | None:
    """Return the name of the operation that `with_node_unknown` would cancel, or None."""
    if host.state is State.DELETING or host.delete_after_drain:
        return "deletion"
    if host.queued:
        return "queued lock"
    return "reinstall" if host.state is State.REINSTALLING or host.awaiting_install else None
