"""The revisions of a host that a take-over has given up."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("hosts", sa.Column("given_up", sa.Text, nullable=False, server_default="[]"))
