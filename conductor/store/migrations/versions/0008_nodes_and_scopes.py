"""What readers need to know of each host's Node, and the limits and expiry of a token."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "nodes",
        sa.Column("host_id", sa.BigInteger, autoincrement=False, primary_key=True),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("kernel", sa.Text, nullable=False),
        sa.Column("kubelet_version", sa.Text, nullable=False),
    )
    op.add_column("api_tokens", sa.Column("scope", sa.Text))
    op.add_column("api_tokens", sa.Column("expires_at", sa.DateTime))
    op.add_column("journal", sa.Column("scope", sa.Text))
