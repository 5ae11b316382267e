"""The record of what has happened, and the bounds on how much of it is kept."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa
from msgspec.structs import asdict

from conductor.model.audit import AuditReport
from conductor.model.history import Event
from conductor.model.outcomes import CommandState
from conductor.store.tables import audits, history, journal

_AUDITS_KEPT = 1_000
_SLICE = 5_000  # rows at a time, so that pruning never holds up a command for long
_FIELDS = [name for name in Event.__struct_fields__ if name != "id"]


def record(connection: sa.Connection, events: Sequence[Event]) -> None:
    for start in range(0, len(events), _SLICE):
        rows = [{name: getattr(event, name) for name in _FIELDS} for event in events[start : start + _SLICE]]
        connection.execute(history.insert(), rows)


def record_audit(connection: sa.Connection, report: AuditReport) -> None:
    connection.execute(audits.insert(), asdict(report))
    connection.execute(audits.delete().where(audits.c.id <= report.id - _AUDITS_KEPT))


def prune(
    connection: sa.Connection, *, max_events: int, events_before: datetime, commands_before: datetime
) -> bool:
    """Drop one slice of what is too old, and say whether there may be more."""
    newest = connection.scalar(sa.select(sa.func.max(history.c.id))) or 0
    old_events = (history.c.id <= newest - max_events) | (history.c.at < events_before)
    old_commands = (journal.c.deadline < commands_before) & (journal.c.state != CommandState.PENDING)
    dropped = []
    for number, too_old in ((history.c.id, old_events), (journal.c.position, old_commands)):
        oldest = sa.select(number).order_by(number).limit(_SLICE).correlate(None)
        dropped.append(connection.execute(number.table.delete().where(number.in_(oldest), too_old)).rowcount)
    return max(dropped) > _SLICE // 2
