"""The rows of sysinv's that have been imported."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "sysinv_imports",
        sa.Column("uuid", sa.Text, primary_key=True),
        sa.Column("host_id", sa.BigInteger, nullable=False),
    )
