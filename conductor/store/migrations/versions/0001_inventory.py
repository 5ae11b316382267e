"""The inventory, the journal, the history, the lease and the API's tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "header",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("incarnation", sa.Text, nullable=False),
        sa.Column("earlier_incarnations", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("last_host_id", sa.BigInteger, nullable=False),
        sa.Column("pause", sa.Text),
        sa.Column("cluster_uid", sa.Text),
        sa.Column("cluster_error", sa.Text),
        sa.Column("unadopted", sa.Integer, nullable=False),
        sa.Column("audits_started", sa.BigInteger, nullable=False),
        sa.Column("audit_due", sa.Boolean, nullable=False),
    )
    op.create_table(
        "hosts",
        sa.Column("id", SERIAL, autoincrement=False, primary_key=True),
        sa.Column("uuid", sa.Text, nullable=False, unique=True),
        sa.Column("hostname", sa.Text),
        sa.Column("node_name", sa.Text),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("updated_at", sa.DateTime),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("conflict", sa.Text),
        sa.Column("tolerated_stamp", sa.Text),
        sa.Column("restored", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("step", sa.Text, nullable=False),
        sa.Column("waiting_for", sa.Text, nullable=False),
        sa.Column("drain", sa.Text),
        sa.Column("drained_uid", sa.Text),
        sa.Column("wiped", sa.Boolean, nullable=False),
        sa.Column("join", sa.Text),
        sa.Column("join_lapsed", sa.Boolean, nullable=False),
        sa.Column("spent_tokens", sa.Text, nullable=False),
        sa.Column("token_trouble", sa.Text, nullable=False),
        sa.Column("machine_deletion", sa.Text),
        sa.Column("node", sa.Text, nullable=False),
        sa.Column("node_uid", sa.Text),
        sa.Column("node_control_plane", sa.Boolean, nullable=False),
        sa.Column("stamped_revision", sa.BigInteger, nullable=False),
        sa.Column("delivered_revision", sa.BigInteger, nullable=False),
        sa.Column("sync", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_index("ix_hosts_hostname", "hosts", ["hostname"])
    op.create_index("ix_hosts_node_name", "hosts", ["node_name"])
    op.create_table(
        "entries",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("uuid", sa.Text, nullable=False, unique=True),
        sa.Column("host_id", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("effect", sa.Text, nullable=False),
        sa.Column("value", sa.Text),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.ForeignKeyConstraint(["host_id"], ["hosts.id"], name="fk_entries_host_id", ondelete="CASCADE"),
        sa.UniqueConstraint("host_id", "kind", "key", "effect", name="uq_entries_host_id_kind_key_effect"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "journal",
        sa.Column("position", SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("command", sa.Text, nullable=False),
        sa.Column("arguments", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("idempotency_key", sa.Text),
        sa.Column("dry_run", sa.Boolean, nullable=False),
        sa.Column("detached", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("deadline", sa.DateTime, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("goal", sa.Text),
        sa.UniqueConstraint("actor", "idempotency_key", name="uq_journal_actor_idempotency_key"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_journal_state_position", "journal", ["state", "position"])
    op.create_table(
        "history",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("host_id", sa.BigInteger),
        sa.Column("host", sa.Text),
        sa.Column("kind", sa.Text),
        sa.Column("key", sa.Text),
        sa.Column("old", sa.Text),
        sa.Column("new", sa.Text),
        sa.Column("note", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_history_host_id", "history", ["host", "id"])
    op.create_index("ix_history_host_id_id", "history", ["host_id", "id"])
    op.create_index("ix_history_key_id", "history", ["key", "id"])
    op.create_table(
        "audits",
        sa.Column("id", SERIAL, autoincrement=False, primary_key=True),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("finished_at", sa.DateTime, nullable=False),
        sa.Column("checked", sa.Integer, nullable=False),
        sa.Column("reread", sa.Integer, nullable=False),
        sa.Column("repaired", sa.Integer, nullable=False),
        sa.Column("unrepaired", sa.Integer, nullable=False),
        sa.Column("conflicts", sa.Integer, nullable=False),
        sa.Column("missing", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "lease",
        sa.Column("epoch", sa.BigInteger, autoincrement=False, primary_key=True),
        sa.Column("holder", sa.Text),
        sa.Column("expires", sa.Double, nullable=False),
    )
    op.create_table(
        "api_tokens",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
