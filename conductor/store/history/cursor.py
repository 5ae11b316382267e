"""The notification cursor, which records the last history event that was sent as a notification.

The cursor cannot skip an event: every writer of events locks the lease's row, so events commit in order of
id.
"""

import sqlalchemy as sa

from conductor.model.history.events import Event
from conductor.store.sql.tables import history, notification_cursor

_SENT = sa.select(notification_cursor.c.sent)


def position(connection: sa.Connection) -> int | None:
    """Return the id of the last event that was sent, or None if there is no cursor."""
    sent: int | None = connection.scalar(_SENT)
    return sent


def start(connection: sa.Connection, revision: int) -> None:
    """Create the cursor just after the events of `revision`, unless it exists already."""
    if position(connection) is None:
        last = sa.select(history.c.id).where(history.c.revision <= revision).order_by(history.c.id.desc())
        connection.execute(notification_cursor.insert(), {"sent": connection.scalar(last.limit(1)) or 0})


def unsent(connection: sa.Connection, limit: int) -> list[Event]:
    """Return the oldest events after the cursor."""
    after = history.select().where(history.c.id > _SENT.scalar_subquery())
    return [Event(**row._asdict()) for row in connection.execute(after.order_by(history.c.id).limit(limit))]


def backlog(connection: sa.Connection) -> int:
    """Return the number of events after the cursor."""
    count = sa.select(sa.func.count()).where(history.c.id > _SENT.scalar_subquery())
    return connection.scalar(count) or 0


def advance(connection: sa.Connection, sent: int) -> None:
    connection.execute(
        notification_cursor.update().where(notification_cursor.c.sent < sent).values(sent=sent)
    )


def forget(connection: sa.Connection) -> None:
    connection.execute(notification_cursor.delete())
