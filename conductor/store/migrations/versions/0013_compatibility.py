"""A table that tells the programs of an earlier release whether they can use a later schema."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    table = op.create_table(
        "compatibility",
        sa.Column("oldest_schema", sa.Text, primary_key=True),
    )
    op.bulk_insert(table, [{"oldest_schema": revision}])
