"""Who holds a lock, what its drain has done, the budgets, and the result of a finished command."""

import json
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_DRAINED = ("locked", "reinstalling", "deleting")
_CORDONED = ("draining", "blocked", *_DRAINED)

_hosts = sa.table("hosts", *map(sa.column, ("id", "state", "lock", "drain_record")))
_history = sa.table(
    "history", *map(sa.column, ("id", "host_id", "action", "actor")), sa.column("at", sa.DateTime)
)


def upgrade() -> None:
    for column in (
        sa.Column("notes", sa.Text, nullable=False, server_default="[]"),
        sa.Column("lock", sa.Text),
        sa.Column("drain_record", sa.Text, nullable=False, server_default="{}"),
        sa.Column("awaits_kubelet", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("old_boot_id", sa.Text),
        sa.Column("node_etcd", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("boot_id", sa.Text, nullable=False, server_default=""),
        sa.Column("cordon", sa.Text),
        sa.Column("budget_labels", sa.Text, nullable=False, server_default="{}"),
    ):
        op.add_column("hosts", column)
    op.add_column("header", sa.Column("budgets", sa.Text, nullable=False, server_default="[]"))
    op.add_column("journal", sa.Column("result", sa.Text))
    op.add_column("audits", sa.Column("pods_on_locked_hosts", sa.Text, nullable=False, server_default="[]"))
    op.create_table(
        "availability",
        sa.Column("id", sa.Integer, autoincrement=False, primary_key=True),
        sa.Column("report", sa.Text, nullable=False),
    )
    op.execute(sa.text("INSERT INTO availability (id, report) VALUES (1, '{}')"))
    _describe_existing_locks(op.get_bind())


def _describe_existing_locks(connection: sa.Connection) -> None:
    """Take each lock's holder from the history, and give up on the pods that its drain had given up on."""
    record = json.dumps({"abandoned_before": datetime.now(UTC).isoformat()})
    connection.execute(_hosts.update().where(_hosts.c.state.in_(_DRAINED)).values(drain_record=record))
    locks = sa.select(_history.c.actor, _history.c.at).where(_history.c.action == "lock")
    for host_id in connection.scalars(sa.select(_hosts.c.id).where(_hosts.c.state.in_(_CORDONED))).all():
        newest = locks.where(_history.c.host_id == host_id).order_by(_history.c.id.desc()).limit(1)
        if event := connection.execute(newest).first():
            lock = json.dumps({"by": event.actor, "at": event.at.replace(tzinfo=UTC).isoformat()})
            connection.execute(_hosts.update().where(_hosts.c.id == host_id).values(lock=lock))
