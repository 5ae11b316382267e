"""Alembic migrations. A file in versions/ is named for its revision: 0001_..., 0002_..."""
