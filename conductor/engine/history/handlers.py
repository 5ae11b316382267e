"""Undoing what a command did to labels, taints and annotations, or a forget."""

from collections import defaultdict

from conductor.engine.hosts import forgetting
from conductor.engine.labels.handlers import check_entry_count, hand_back, remove_entries, set_entries
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.model.errors import NotFound, Refused
from conductor.model.history import dropped, undo
from conductor.model.history.events import Event
from conductor.model.history.undo import ABSENT, EntryChange, Undo
from conductor.model.hosts.host import Host
from conductor.model.hosts.states import BEING_REMOVED
from conductor.model.kubernetes.entries import EntryKey
from conductor.model.reasons import Reason
from conductor.model.text import counted, listed, quoted, timestamp
from conductor.store.history import reads

_NAMES_SHOWN = 20
_OLDER = "; to undo an older command, take its id from 'history --by-command'"


@handler
def undo_command(change: Change, command: Undo) -> str:
    change.undone_command = command.command_id or _last_command(change)
    events = _events_of(change, change.undone_command, is_last=command.last)
    if forgotten := dropped.from_history(events):
        change.expect(len(events))
        hosts, changed = forgetting.bring_back(change, forgotten)
        _check_changed(change, changed, anything_left=bool(change.events), skip=command.skip_changed)
    else:
        hosts = _undo_entries(change, command, events)
    # A mistyped host never gets a Node, so waiting for one would never end.
    without_node = {host.name for host in hosts if not (host.node_uid or change.last_seen_node(host))}
    change.await_sync(host for host in hosts if host.name not in without_node)
    if without_node:
        change.notes.insert(0, f"there is no Node yet for {listed(without_node)}")
    what = f"{counted(len(change.events), 'change')} on {counted(len(hosts), 'host')}"
    change.ask(f"this reverses {what} that {events[0].actor} made at {timestamp(events[0].at)}")
    return f"undo command {change.undone_command}: {what}"


def _undo_entries(change: Change, command: Undo, events: list[Event]) -> list[Host]:
    entry_changes = undo.entry_changes(events)
    way_back = undo.way_back_for_rules(events)
    which = (
        f"your last command, {change.undone_command}," if command.last else f"command {command.command_id}"
    )
    if not entry_changes and (way_back or any(event.rule for event in events)):
        raise Refused(
            f"{which} changed a rule, whose entries undo leaves alone; "
            f"{way_back or 'they come back when a Node matches the rule again'}",
            Reason.NOTHING_TO_UNDO,
        )
    if not entry_changes:
        raise Refused(
            f"{which} cannot be undone ({events[0].describe()}): undo reverses only a forget, and changes to "
            f"labels, taints and annotations{_OLDER if command.last else ''}",
            Reason.NOTHING_TO_UNDO,
        )
    check_entry_count(change, len(entry_changes), 1)

    by_host = _unchanged_by_host(change, entry_changes, command.skip_changed)
    hosts = [_reverse(change, change.inventory.hosts[host_id], each) for host_id, each in by_host.items()]
    if kept := {event.action for event in events if not (undo.is_reversible(event) or event.rule)}:
        change.notes.append(f"undo reverses only entries, so the rest of the command stays: {listed(kept)}")
    if way_back:
        change.notes.append(f"the command also changed a rule; {way_back}")
    return hosts


def _last_command(change: Change) -> str:
    """Return the id of the caller's last applied command, whether or not it can be undone."""
    actor = change.caller.name
    assert change.connection
    for event in reversed(change.inventory.events):  # They are newer than all that is in the database.
        if event.actor == actor and event.command_id:
            return event.command_id
    if command_id := reads.last_command(change.connection, actor):
        return command_id
    raise NotFound(f"the history holds no command of {actor}", Reason.COMMAND_NOT_FOUND)


def _events_of(change: Change, command_id: str, *, is_last: bool) -> list[Event]:
    """Return all of a command's events, oldest first."""
    if unsaved := [event for event in change.inventory.events if event.command_id == command_id]:
        return unsaved
    assert change.connection
    events = reads.of_command(change.connection, command_id)
    if not events and is_last:
        raise Refused(f"your last command, {command_id}, changed nothing{_OLDER}", Reason.NOTHING_TO_UNDO)
    if not events:
        raise NotFound(
            f"the history holds no change by a command {quoted(command_id)}; "
            "'history --by-command' shows the ids",
            Reason.COMMAND_NOT_FOUND,
        )
    if events[0].id != 1 and events[0].id == reads.oldest_id(change.connection):
        raise Refused(
            f"command {command_id} is at the end of the history, which may have dropped a part of it",
            Reason.NOTHING_TO_UNDO,
        )
    return events


def _unchanged_by_host(
    change: Change, entry_changes: list[EntryChange], skip_changed: bool
) -> dict[int, list[EntryChange]]:
    """Return the changes whose keys are still as the command left them. The others are refused or skipped."""
    nodes = change.nodes()
    unchanged, changed = defaultdict(list), []
    for each in entry_changes:
        host = change.inventory.hosts.get(each.host_id)
        if host and host.state in BEING_REMOVED:
            host = None
        if how := undo.changed_since(each, host, nodes.get(host.node_name or "") if host else None):
            changed.append(f"{each.entry_key} on {each.host} ({how})")
        else:
            unchanged[each.host_id].append(each)
    _check_changed(change, changed, anything_left=bool(unchanged), skip=skip_changed)
    return unchanged


def _check_changed(change: Change, changed: list[str], *, anything_left: bool, skip: bool) -> None:
    names = listed(changed, _NAMES_SHOWN)
    if not anything_left and not changed:
        raise Refused("all that the command dropped is back already", Reason.NOTHING_TO_UNDO)
    if not anything_left:
        raise Refused(f"all that the command changed has changed again since: {names}", Reason.CHANGED_SINCE)
    if changed and not skip:
        raise Refused(
            f"changed again since: {names}; --skip-changed leaves those and undoes the rest",
            Reason.CHANGED_SINCE,
        )
    if changed:
        change.notes.append(f"skipped, as changed again since: {names}")


def _reverse(change: Change, host: Host, entry_changes: list[EntryChange]) -> Host:
    host = remove_entries(change, host, [each.entry_key for each in entry_changes if each.before == ABSENT])
    ours: dict[EntryKey, str] = {}
    theirs: dict[EntryKey, str] = {}
    for each in entry_changes:
        if each.before.value is not None:
            (ours if each.before.managed else theirs)[each.entry_key] = each.before.value
    return set_entries(change, hand_back(change, host, theirs), ours, overwrite=True)
