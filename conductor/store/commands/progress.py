"""Computes the progress of an applied command from the state that the conductor has stored."""

import functools
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from conductor.model.audit import AuditReport
from conductor.model.commands import progress
from conductor.model.commands.receipts import (
    Audited,
    Goal,
    HostsInState,
    HostsSynced,
    PowerChanged,
    PowerChecked,
    Progress,
    RowsInState,
    TokenReady,
)
from conductor.model.hosts.host import NodeState, Sync
from conductor.store import cloud, power
from conductor.store.hosts import inventory
from conductor.store.sql.tables import audits, hosts

_UNSYNCED = sa.select(
    *hosts.c["id", "revision", "stamped_revision", "sync", "node", "hostname", "node_name", "reason"]
).where(hosts.c.sync != Sync.SYNCED)
_PRESENT = sa.select(*hosts.c["id", "undone_revisions"])
# Many hosts are selected by a range of ids, because thousands of parameters cost more than the extra rows do.
_IN_RANGE = hosts.c.id.between(sa.bindparam("first"), sa.bindparam("last"))
_UNSYNCED_IN_RANGE, _PRESENT_IN_RANGE = _UNSYNCED.where(_IN_RANGE), _PRESENT.where(_IN_RANGE)
_UNSYNCED_AMONG = _UNSYNCED.where(hosts.c.id.in_(sa.bindparam("ids", expanding=True)))
_FEW_HOSTS = 200


class _SyncState:
    """Those of some hosts that are not synced, read once for any number of commands."""

    def __init__(self, connection: sa.Connection, host_ids: Collection[int]) -> None:
        self._connection = connection
        if len(host_ids) > _FEW_HOSTS:
            rows = connection.execute(_UNSYNCED_IN_RANGE, _id_range(host_ids))
        else:
            rows = connection.execute(_UNSYNCED_AMONG, {"ids": list(host_ids)})
        self.unsynced = {row.id: row for row in rows}

    @functools.cached_property
    def writes_blocked(self) -> str | None:
        return inventory.load_meta(self._connection).writes_blocked


def towards_each(connection: sa.Connection, goals: Mapping[str, Goal | None]) -> dict[str, Progress]:
    """Return the progress of several commands, by id. Those that wait for a sync share their queries."""
    syncing = {key: goal for key, goal in goals.items() if isinstance(goal, HostsSynced)}
    found = {key: towards(connection, goal) for key, goal in goals.items() if key not in syncing}
    if syncing:
        state = _SyncState(connection, {host_id for goal in syncing.values() for host_id in goal.revisions})
        found |= {key: _synced(connection, goal, state) for key, goal in syncing.items()}
    return found


def towards(connection: sa.Connection, goal: Goal | None) -> Progress:
    """Return the progress towards a command's goal. A command without a goal is finished."""
    match goal:
        case None:
            return Progress()
        case HostsSynced():
            return _synced(connection, goal, _SyncState(connection, goal.revisions))
        case HostsInState():
            return _in_state(connection, goal)
        case TokenReady():
            return _token_ready(connection, goal)
        case Audited():
            return _audited(connection, goal)
        case RowsInState():
            return cloud.progress(connection, goal)
        case PowerChanged() | PowerChecked():
            return power.towards(connection, goal)


def _synced(connection: sa.Connection, goal: HostsSynced, state: _SyncState) -> Progress:
    wanted, total = goal.revisions, len(goal.revisions)
    behind = [
        row
        for host_id, revision in wanted.items()
        if (row := state.unsynced.get(host_id))
        and not progress.is_synced(revision, row.revision, row.stamped_revision, row.sync)
    ]
    if behind:
        writes_blocked = state.writes_blocked
        all_stuck = all(row.sync is Sync.CONFLICT or row.node is NodeState.MISSING for row in behind)
        reasons = [f"{row.hostname or row.node_name or row.id}: {row.reason}" for row in behind if row.reason]
        return Progress(
            done=total - len(behind),
            total=total,
            waiting_for=(writes_blocked,) if writes_blocked else tuple(reasons[: progress.LINES_SHOWN]),
            stalled=bool(writes_blocked) or all_stuck,
        )
    undone = {
        row.id: row.undone_revisions for row in connection.execute(_PRESENT_IN_RANGE, _id_range(wanted))
    }
    lost = sum(progress.was_undone(wanted[key], undone.get(key, ())) for key in wanted)
    return progress.end_of_sync(total, undone=lost, gone=len(wanted.keys() - undone.keys()))


def _in_state(connection: sa.Connection, goal: HostsInState) -> Progress:
    bounds = _id_range(goal.host_ids)
    in_range = inventory.load_hosts(
        connection, hosts.c.id.between(bounds["first"], bounds["last"]), bare=True
    )
    return progress.towards_state(goal, {host.id: host for host in in_range}, inventory.load_meta(connection))


def _token_ready(connection: sa.Connection, goal: TokenReady) -> Progress:
    found = inventory.load_hosts(connection, hosts.c.id == goal.host_id, bare=True)
    return progress.towards_token(found[0] if found else None, inventory.load_meta(connection))


def _audited(connection: sa.Connection, goal: Audited) -> Progress:
    # An audit that a crash cut short is replaced by the next, which has a higher number.
    first = audits.select().where(audits.c.id >= goal.audit_id).order_by(audits.c.id).limit(1)
    if (row := connection.execute(first).one_or_none()) is None:
        return Progress(total=1, waiting_for=("the audit is running",))
    report = AuditReport(**row._asdict())
    failed = report.error is not None
    clean = not failed and not report.unrepaired
    return Progress(done=int(clean), total=1, stalled=not clean, failed=failed, report=report.describe())


def _id_range(ids: Collection[int]) -> dict[str, int]:
    return {"first": min(ids, default=0), "last": max(ids, default=0)}
