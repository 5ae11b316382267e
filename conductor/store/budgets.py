"""Stores the conductor's report on the budgets, so that reading it needs no conductor and no cluster."""

import sqlalchemy as sa

from conductor.model.budgets.budgets import Availability
from conductor.store.sql.tables import availability

_LOAD, _SAVE = sa.select(availability.c.report), availability.update()


def load_report(connection: sa.Connection) -> Availability:
    report: Availability = connection.execute(_LOAD).scalar_one()
    return report


def save_report(connection: sa.Connection, report: Availability) -> None:
    connection.execute(_SAVE, {"report": report})
