"""Storing the result of each command when it finishes or fails, so that later commands cannot change it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from conductor.engine.runtime.context import Context
from conductor.engine.runtime.work_queue import Phase, WorkQueue
from conductor.model.commands import progress
from conductor.model.commands.receipts import Audited, Goal, HostsInState, HostsSynced, Progress, TokenReady
from conductor.model.records import replace
from conductor.store.commands import journal
from conductor.store.commands.progress import towards

_PRUNE_INTERVAL = 3_600.0


@dataclass
class _Unfinished:
    goal: Goal
    created_at: datetime
    hosts: tuple[int, ...]
    # The remaining fields are for a command that waits for its hosts to be synced.
    unsynced: set[int] = field(default_factory=set)
    undone: int = 0
    gone: int = 0


class CommandResults:
    """Follows each applied command until its goal is reached or out of reach."""

    def __init__(self, context: Context, connection: sa.Connection) -> None:
        self._context = context
        self._unfinished: dict[str, _Unfinished] = {}
        self._by_host: dict[int, dict[str, None]] = defaultdict(dict)
        self._without_hosts: dict[str, Goal] = {}  # These are audits and cloud commands.
        self._results: dict[str, Progress] = {}
        self._goals: dict[str, Goal] = {}
        self._due = context.add_queue(WorkQueue[str]("command", Phase.REPORT))
        self._due.subscribe(self._reconcile_command)
        context.inventory.host_changed.subscribe(self._reconcile_host, Phase.REPORT)
        for command in journal.unfinished(connection):
            self.follow(*command)
        context.loop.call_later(_PRUNE_INTERVAL, self._prune)

    @property
    def unsaved(self) -> bool:
        return bool(self._results or self._goals)

    def follow(self, command_id: str, goal: Goal, created_at: datetime) -> None:
        hosts = _hosts_of(goal)
        self._unfinished[command_id] = _Unfinished(goal, created_at, hosts, set(hosts))
        for host_id in hosts:
            self._by_host[host_id][command_id] = None
            self._context.enqueue(host_id)
        if isinstance(goal, HostsSynced | HostsInState | TokenReady):
            self._due.add(command_id)
        else:
            self._without_hosts[command_id] = goal

    def save(self, connection: sa.Connection) -> None:
        """Write what has finished. The inventory must have been saved in this transaction already."""
        for command_id, goal in list(self._without_hosts.items()):
            found = towards(connection, goal)
            if (
                found.finished
                or found.failed
                or (found.stalled and isinstance(goal, Audited) and found.report)
            ):
                self._finish(command_id, found)
        journal.save_goals(connection, self._goals)
        journal.save_results(connection, self._results)
        self._goals, self._results = {}, {}

    def _reconcile_host(self, host_id: int) -> None:
        host = self._context.inventory.hosts.get(host_id)
        commands = self._by_host.get(host_id)
        if host and host.undone_revisions and not commands:
            # `undone_revisions` is kept only to fail the commands that were undone, and none is left.
            self._context.inventory.put(replace(self._context.inventory.hosts[host_id], undone_revisions=()))
        for command_id in commands or ():
            command = self._unfinished[command_id]
            goal = command.goal
            if isinstance(goal, HostsSynced):
                self._check_sync(command_id, command, goal.revisions[host_id], host_id)
            elif not isinstance(goal, HostsInState) or not progress.is_heading_for(host, goal.state):
                self._due.add(command_id)

    def _check_sync(self, command_id: str, command: _Unfinished, wanted: int, host_id: int) -> None:
        host = self._context.inventory.hosts.get(host_id)
        if host_id not in command.unsynced:
            return
        if host is None:
            command.gone += 1
        elif progress.is_synced(wanted, host.revision, host.stamped_revision, host.sync):
            command.undone += progress.was_undone(wanted, host.undone_revisions)
        else:
            return
        command.unsynced.remove(host_id)
        self._due.add(command_id)

    def _reconcile_command(self, command_id: str) -> None:
        if (command := self._unfinished.get(command_id)) is None:
            return
        goal, inventory = command.goal, self._context.inventory
        if isinstance(goal, HostsInState):
            found = progress.towards_state(goal, inventory.hosts, inventory.meta)
            arrived = (
                key for key in goal.host_ids if progress.has_reached(inventory.hosts.get(key), goal.state)
            )
            if not found.finished and (reached := goal.reached.union(arrived)) != goal.reached:
                command.goal = self._goals[command_id] = replace(goal, reached=reached)
        elif isinstance(goal, TokenReady):
            found = progress.towards_token(inventory.hosts.get(goal.host_id), inventory.meta)
        elif command.unsynced:
            return
        else:
            found = progress.end_of_sync(len(command.hosts), undone=command.undone, gone=command.gone)
        if found.finished or found.failed:
            self._finish(command_id, found)

    def _finish(self, command_id: str, result: Progress) -> None:
        self._results[command_id] = result
        self._forget(command_id)

    def _forget(self, command_id: str) -> None:
        self._without_hosts.pop(command_id, None)
        for host_id in self._unfinished.pop(command_id).hosts:
            del self._by_host[host_id][command_id]
            if not self._by_host[host_id]:
                del self._by_host[host_id]
                if (host := self._context.inventory.hosts.get(host_id)) and host.undone_revisions:
                    self._context.enqueue(host_id)

    def _prune(self) -> None:
        """Stop following the commands that have been dropped from the journal."""
        oldest = self._context.now() - timedelta(hours=self._context.conf.history.command_hours)
        for command_id in [key for key, each in self._unfinished.items() if each.created_at < oldest]:
            self._forget(command_id)
        self._context.loop.call_later(_PRUNE_INTERVAL, self._prune)


def _hosts_of(goal: Goal) -> tuple[int, ...]:
    match goal:
        case HostsSynced():
            return tuple(goal.revisions)
        case HostsInState():
            return tuple(dict.fromkeys(goal.host_ids))
        case TokenReady():
            return (goal.host_id,)
    return ()
