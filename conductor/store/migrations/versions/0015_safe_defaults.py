"""The removals that a restored etcd would undo, disabled tokens, and the message ids of casts."""

import json

import sqlalchemy as sa
from alembic import op

from conductor.model.masking import mask

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("hosts", sa.Column("past_removals", sa.Text))
    op.add_column("journal", sa.Column("message_id", sa.Text))
    op.add_column("api_tokens", sa.Column("disabled", sa.Boolean, nullable=False, server_default=sa.false()))
    _mask_output("objects", "name", "body", "kind = 'rollout host'")
    _mask_output("journal", "id", "arguments", "command = 'report_rollout_host'")


def _mask_output(table: str, key: str, column: str, rows: str) -> None:
    """Mask the tokens that a rollout's commands have printed, which every later backup would hold too."""
    connection = op.get_bind()
    update = sa.text(f"UPDATE {table} SET {column} = :text WHERE {rows} AND {key} = :key")
    for name, text in connection.execute(sa.text(f"SELECT {key}, {column} FROM {table} WHERE {rows}")).all():
        record = json.loads(text)
        if (output := mask(record.get("output", ""))) != record.get("output", ""):
            masked = json.dumps(record | {"output": output}, ensure_ascii=False, separators=(",", ":"))
            connection.execute(update, {"key": name, "text": masked})
