"""How far the world outside has followed an applied command, read from what the conductor has recorded."""

from collections.abc import Collection

import sqlalchemy as sa

from conductor.model.audit import AuditReport
from conductor.model.cloud.bindings import BLOCKED_STEP
from conductor.model.header import Header
from conductor.model.hosts import Host, NodeState, Sync
from conductor.model.lifecycle import DRAINS, LEAVING, State
from conductor.model.outcomes import (
    Audited,
    Goal,
    HostsInState,
    HostsSynced,
    Progress,
    RowsInState,
    TokenReady,
)
from conductor.model.words import counted
from conductor.store import cloud, inventory
from conductor.store.tables import audits, hosts

_SHOWN = 20

# A range of ids, since thousands of parameters cost more than the extra rows do.
_NEAR = hosts.c.id.between(sa.bindparam("first"), sa.bindparam("last"))
_UNSETTLED = sa.select(
    *hosts.c["id", "revision", "stamped_revision", "sync", "node", "hostname", "node_name", "reason"]
).where(_NEAR, hosts.c.sync != Sync.SYNCED)
_PRESENT = sa.select(*hosts.c["id", "given_up"]).where(_NEAR)


def towards(connection: sa.Connection, goal: Goal | None) -> Progress:
    match goal:
        case None:
            return Progress()
        case HostsSynced():
            return _synced(connection, goal)
        case HostsInState():
            return _in_state(connection, goal)
        case TokenReady():
            return _token_ready(connection, goal)
        case Audited():
            return _audited(connection, goal)
        case RowsInState():
            return cloud.progress(connection, goal)


def _synced(connection: sa.Connection, goal: HostsSynced) -> Progress:
    wanted, total = goal.revisions, len(goal.revisions)
    unsettled = connection.execute(_UNSETTLED, _span(wanted))
    # A host that is unsynced only because of a later command has done what this one asked.
    behind = [
        row
        for row in unsettled
        if row.id in wanted and not 0 < wanted[row.id] <= min(row.stamped_revision, row.revision - 1)
    ]
    if behind:
        brake = inventory.load_header(connection).brake
        hopeless = all(row.sync is Sync.CONFLICT or row.node is NodeState.MISSING for row in behind)
        reasons = [f"{row.hostname or row.node_name or row.id}: {row.reason}" for row in behind if row.reason]
        return Progress(
            done=total - len(behind),
            total=total,
            waiting_for=(brake,) if brake else tuple(reasons[:_SHOWN]),
            stalled=bool(brake) or hopeless,
        )
    present = connection.execute(_PRESENT, _span(wanted))
    given_up = {row.id: row.given_up for row in present}
    if lost := sum(first <= wanted[key] <= last for key in wanted for first, last in given_up.get(key, ())):
        why = f"a take-over or a mutating webhook undid this on {counted(lost, 'host')}; 'history' says which"
        return Progress(done=total - lost, total=total, waiting_for=(why,), stalled=True, failed=True)
    if gone := wanted.keys() - given_up.keys():
        why = f"{counted(len(gone), 'host')} left the inventory"
        return Progress(done=total - len(gone), total=total, waiting_for=(why,), stalled=True, failed=True)
    return Progress(done=total, total=total)


def _in_state(connection: sa.Connection, goal: HostsInState) -> Progress:
    wanted, total, span = set(goal.host_ids), len(goal.host_ids), _span(goal.host_ids)
    near = inventory.load_hosts(connection, hosts.c.id.between(span["first"], span["last"]), bare=True)
    found = [host for host in near if host.id in wanted]
    behind = [host for host in found if host.state is not goal.state]
    gone = 0 if goal.state is State.GONE else total - len(found)
    done = total - len(behind) - gone
    overtaken = [
        f"{host.name}: it is {host.state} now" for host in behind if not _heading_for(host, goal.state)
    ]
    if overtaken or gone:
        why = overtaken[:_SHOWN] or ["the host left the inventory"]
        return Progress(done=done, total=total, waiting_for=tuple(why), stalled=True, failed=True)
    return _operations(inventory.load_header(connection), behind, done, total)


def _token_ready(connection: sa.Connection, goal: TokenReady) -> Progress:
    found = inventory.load_hosts(connection, hosts.c.id == goal.host_id, bare=True)
    if not found or found[0].join is None:
        return Progress(total=1, waiting_for=("the token has been revoked",), stalled=True, failed=True)
    if found[0].join.checked:
        return Progress(done=1, total=1)
    header = inventory.load_header(connection)
    host = found[0]
    obstacle = header.brake or host.conflict
    old_node = (
        ": ".join(("the old Node must go first", *host.waiting_for)) if host.step == "delete Node" else ""
    )
    why = obstacle or host.token_trouble or old_node or "the token is being made"
    return Progress(total=1, waiting_for=(why,), stalled=bool(obstacle))


def _audited(connection: sa.Connection, goal: Audited) -> Progress:
    # An audit that a crash cut short is replaced by the next, which has a higher number.
    first = audits.select().where(audits.c.id >= goal.audit_id).order_by(audits.c.id).limit(1)
    if (row := connection.execute(first).one_or_none()) is None:
        return Progress(total=1, waiting_for=("the audit is running",))
    report = AuditReport(**row._asdict())
    failed = report.error is not None
    clean = not failed and not report.unrepaired
    return Progress(done=int(clean), total=1, stalled=not clean, failed=failed, report=report.describe())


def _operations(header: Header, behind: list[Host], done: int, total: int) -> Progress:
    if behind and header.brake:
        return Progress(done=done, total=total, waiting_for=(header.brake,), stalled=True)
    lines = [f"{host.name}: {line}" for host in behind for line in _standing(host)]
    stalled = bool(behind) and all(map(_needs_someone, behind))
    return Progress(done=done, total=total, waiting_for=tuple(lines[:_SHOWN]), stalled=stalled)


def _standing(host: Host) -> list[str]:
    step = host.step or host.state
    lines = [f"{step}: {why}" for why in host.waiting_for] or [step]
    if host.state is State.BLOCKED:
        blocked = f"the drain is blocked by what 'host show {host.name}' lists"
        lines.insert(0, f"{blocked}, and keeps trying until a lock with --force or an unlock")
    return lines


def _heading_for(host: Host, state: State) -> bool:
    if state is State.GONE:
        return host.state in LEAVING or host.doomed
    return host.state in ({State.UNLOCKING} if state is State.UNLOCKED else {*DRAINS, State.REINSTALLING})


def _needs_someone(host: Host) -> bool:
    can_join = host.control_plane or host.join_lapsed or bool(host.join and host.join.checked)
    awaits_machine = host.state is State.UNLOCKING and host.node is NodeState.MISSING and can_join
    blocked = host.state is State.BLOCKED or host.step == BLOCKED_STEP
    return blocked or host.conflict is not None or awaits_machine


def _span(ids: Collection[int]) -> dict[str, int]:
    return {"first": min(ids, default=0), "last": max(ids, default=0)}
