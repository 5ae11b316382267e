"""Stores the final progress of each applied command, once it has finished or failed."""

from collections.abc import Iterator, Mapping
from datetime import datetime

import sqlalchemy as sa

from conductor.model.commands.receipts import Goal, Progress
from conductor.store.database import execute_in_slices
from conductor.store.tables import journal

_UPDATE = journal.update().where(journal.c.id == sa.bindparam("command_id"))
_UNFINISHED = sa.select(*journal.c["id", "goal", "created_at"]).where(
    journal.c.goal.is_not(None), journal.c.result.is_(None), ~journal.c.dry_run
)


def unfinished(connection: sa.Connection) -> Iterator[tuple[str, Goal, datetime]]:
    """Yield the id, goal and time of storing of each applied command that has no result yet."""
    for row in connection.execute(_UNFINISHED):
        yield row.id, row.goal, row.created_at


def save_results(connection: sa.Connection, results: Mapping[str, Progress]) -> None:
    execute_in_slices(
        connection, _UPDATE, ({"command_id": key, "result": each} for key, each in results.items())
    )


def save_goals(connection: sa.Connection, goals: Mapping[str, Goal]) -> None:
    execute_in_slices(connection, _UPDATE, ({"command_id": key, "goal": each} for key, each in goals.items()))
