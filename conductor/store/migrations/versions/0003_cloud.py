"""The ledger of cloud resources, and the instance that a host is bound to."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "ledger",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.add_column("hosts", sa.Column("instance", sa.Text))
    op.add_column("hosts", sa.Column("keep_instance", sa.Boolean, nullable=False, server_default=sa.false()))
