"""Creating the schema quickly, since running every migration takes longer than most unit tests do."""

import functools
import sqlite3
from contextlib import closing

from conductor.store.sql import schema
from conductor.store.sql.database import Database


def create(database):
    """Give a database the schema, unless it has one. A SQLite file gets a copy of one that is made once."""
    with database.reading() as connection:
        is_empty = schema.version(connection) is None
    if is_empty and database.file:
        with (
            closing(sqlite3.connect(":memory:")) as template,
            closing(sqlite3.connect(database.file)) as file,
        ):
            template.deserialize(_template())
            template.backup(file)
    schema.sync(database)


@functools.cache
def _template():
    with closing(Database("sqlite://")) as database:
        schema.sync(database)
        with database.reading() as connection:
            return connection.connection.driver_connection.serialize()
