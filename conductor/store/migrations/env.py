"""Alembic's entry point. It runs inside the transaction that `schema.migrate` passes in."""

import sqlalchemy as sa
from alembic import context

_NAMES = {"pk": "pk_%(table_name)s", "uq": "uq_%(table_name)s_%(column_0_N_name)s"}

connection, metadata = context.config.attributes["connection"], sa.MetaData(naming_convention=_NAMES)
context.configure(connection=connection, target_metadata=metadata, transactional_ddl=True)
context.run_migrations()
