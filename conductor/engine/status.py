"""Pausing and resuming the conductor."""

from conductor.engine.cloud import records
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host, NodeState, Sync
from conductor.model.hosts.states import STABLE
from conductor.model.meta import PauseRecord
from conductor.model.records import replace
from conductor.model.status.commands import Pause, Resume
from conductor.model.text import counted, listed

_SHOWN = 50


@handler
def pause(change: Change, command: Pause) -> str:
    if change.meta.pause:
        return f"already paused, by {change.meta.pause.by}"
    change.meta = replace(change.meta, pause=PauseRecord(change.caller.name, change.now, command.reason))
    change.log(Action.PAUSE, note=command.reason)
    return "pause: commands are recorded, and nothing outside is changed"


@handler
def resume(change: Change, _: Resume) -> str:
    if not change.meta.pause:
        return "not paused"
    resources = [str(row) for row in records.live(change.context).values() if row.creates_parts]
    if change.meta.pause.after_restore and resources:
        change.caution = f"this makes {listed(resources)} as in the backup, even if deleted or changed since"
    change.meta = replace(change.meta, pause=None)
    change.log(Action.RESUME)
    pending = [
        (*_pending_work(change, host), host.name)
        for host in change.inventory.hosts.values()
        if host.queued
        or host.state not in STABLE
        or (host.sync is Sync.PENDING and host.node is not NodeState.MISSING)
    ]
    # After a restore every stamp is renewed, which must not crowd out the changes that matter.
    waiting = [f"{name}: {work}" for _, work, name in sorted(pending, key=lambda each: each[0])]
    change.notes += waiting[:_SHOWN]
    change.notes += [f"{row}: {row.state}" for row in records.live(change.context).values()][:_SHOWN]
    if len(waiting) > _SHOWN:
        change.notes.append(f"and {len(waiting) - _SHOWN:,} more, which 'conductorctl host list' shows")
    return f"resume, with work waiting on {counted(len(waiting), 'host')}" if waiting else "resume"


def _pending_work(change: Change, host: Host) -> tuple[bool, str]:
    """Return whether only the stamp is to change, and the work in words."""
    if host.queued or host.state not in STABLE:
        return False, "its lock is queued" if host.queued else host.state
    patch = change.context.patch_for(host)
    return (not patch.changed, f"change {patch.describe()}") if patch else (False, host.reason)
