"""The removals that a restored etcd would undo, disabled tokens, and the message ids of casts."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("hosts", sa.Column("past_removals", sa.Text))
    op.add_column("journal", sa.Column("message_id", sa.Text))
    op.add_column("api_tokens", sa.Column("disabled", sa.Boolean, nullable=False, server_default=sa.false()))
