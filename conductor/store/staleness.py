"""Finds out whether a conductor is keeping the stored state of the Nodes up to date."""

from datetime import UTC, datetime

import sqlalchemy as sa
from msgspec.structs import replace

from conductor.model.conditions import status as conditions
from conductor.model.conditions.condition import Condition
from conductor.store.database import Database
from conductor.store.tables import header, lease


def check(database: Database, connection: sa.Connection) -> Condition | None:
    """Return why the stored state is old and since when, or None if a conductor is watching the Nodes."""
    row = connection.execute(
        sa.select(
            (lease.c.expires > database.seconds()).label("held"),
            (lease.c.watching_epoch == lease.c.epoch).label("watching"),
            lease.c.watched_at,
            sa.select(header.c.cluster_error).scalar_subquery().label("cluster_error"),
        )
    ).one()
    since = datetime.fromtimestamp(row.watched_at, UTC) if row.watched_at else None
    if not row.held:
        return replace(conditions.NODES_NOT_WATCHED(), since=since)
    if row.cluster_error:
        return replace(conditions.CLUSTER_UNUSABLE(error=row.cluster_error), since=since)
    return None if row.watching else replace(conditions.NODES_NOT_LISTED(), since=since)
