"""Creates, migrates and checks the database schema."""

import secrets
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import sqlalchemy as sa
from msgspec.structs import asdict

from conductor.model.errors import Refused, Unavailable
from conductor.model.meta import InventoryMeta
from conductor.model.text import quoted
from conductor.store.sql import lease, postgresql, private_file, tables
from conductor.store.sql.database import OFFLINE_IDLE, Database

MIGRATIONS = Path(__file__).parents[1] / "migrations"
# The versions come from the file names, so that a running service need not import Alembic.
_NAMES = sorted(path.stem for path in MIGRATIONS.glob("versions/[0-9]*.py"))
VERSIONS = [name[:4] for name in _NAMES]

# Programs of this schema or a later one may keep running during a migration. A migration needs the earlier
# programs stopped, unless its name ends in "_online".
OLDEST_COMPATIBLE = max(name[:4] for name in _NAMES if not name.endswith("_online"))

# The released schemas whose programs may have ignored the URL's search_path, with their tables.
_FIRST_TABLES = (
    "alembic_version api_tokens audits entries header history hosts journal lease ledger "
    "notification_cursor sessions sysinv_imports"
)
_TABLES_TO_MOVE = {"0005": _FIRST_TABLES, "0014": f"{_FIRST_TABLES} availability compatibility nodes objects"}

_MIGRATION_LOCK = 0x6B63  # Any number will do, as long as every db-sync uses the same one.


def version(connection: sa.Connection) -> str | None:
    """Return the schema's version, or None for an empty database. Refuse a schema from a later release."""
    found = _stored_version(connection)
    if found is not None and found not in VERSIONS:
        raise _too_new(found)
    return found


def usable_version(connection: sa.Connection) -> str | None:
    """Return the schema's version as `version` does, but accept a later schema that only adds to ours."""
    found = _stored_version(connection)
    if found is not None and found not in VERSIONS:
        has_table = sa.inspect(connection).has_table(tables.compatibility.name)
        if not has_table or connection.scalar(tables.compatibility.select()) not in VERSIONS:
            raise _too_new(found)
    return found


def needs_migration(found: str | None) -> bool:
    return found is None or found in VERSIONS[:-1]


def check(database: Database) -> None:
    """Check that this release can use the schema.

    Raise Unavailable if db-sync can fix it, and Refused if it is too new.
    """
    with database.reading() as connection:
        found = usable_version(connection)
    if needs_migration(found):
        has = f"schema {found}, and this release needs {VERSIONS[-1]}" if found else "no schema"
        raise Unavailable(f"the database {database} has {has}; run 'conductor-manage db-sync'")


def sync(database: Database) -> bool:
    """Bring the schema up to date in one transaction, and return whether there was anything to do.

    Raise Refused while a conductor is active that could not run on the new schema.
    """
    move_from_default_schema(database)
    with database.reading() as connection:
        found = usable_version(connection)
    needs_stop = found is not None and found < OLDEST_COMPATIBLE
    with (
        lease.offline(database, "db-sync") if needs_stop else nullcontext() as held,
        database.writing() as connection,
    ):
        lock(connection)
        found = usable_version(connection)
        if not needs_migration(found):
            return False
        if found and database.file:
            _copy(database.file, copy_path(database.file, found))
        elif found and not database.is_sqlite:
            postgresql.lock_tables(connection, tables.metadata.tables)
        migrate(connection, VERSIONS[-1])
        if found is None:
            _create_inventory(
                connection, InventoryMeta(id=secrets.token_hex(6), incarnation=secrets.token_hex(4))
            )
        if held:
            held.hold(connection)  # A long migration outlasts the lease, and a standby may be waiting for it.
    return True


def move_from_default_schema(database: Database) -> str | None:
    """Move an earlier release's tables to the empty PostgreSQL schema that the URL names.

    Return the name of the schema that they were in, or None if there was nothing to move.
    """
    with database.reading() as connection:
        if not postgresql.has_own_search_path(connection) or _stored_version(connection):
            return None
        postgresql.check_fit_for_inventory(connection)
        target = connection.scalar(sa.select(sa.func.current_schema()))
    without_options = Database(database.url.update_query_dict({"options": ""}))
    with closing(without_options), without_options.writing() as connection:
        lock(connection)
        if not (source := postgresql.use_inventory_schema(connection)):
            return None
        if not (names := _TABLES_TO_MOVE.get(_stored_version(connection) or "", "").split()):
            return None
        postgresql.lock_tables(connection, names)
        if name := lease.holder(without_options, connection):
            raise lease.active_conductor(name)
        quote = connection.dialect.identifier_preparer.quote
        for table in names:
            connection.exec_driver_sql(f"ALTER TABLE {table} SET SCHEMA {quote(target)}")
    return source


def lock(connection: sa.Connection) -> None:
    """Keep others from changing the schema until this transaction ends. On SQLite the write lock does so."""
    postgresql.allow_idle(connection, OFFLINE_IDLE)
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))


def copy_path(file: Path, old_version: str) -> Path:
    """Return the path of the copy that is made of a SQLite database before it is migrated."""
    return file.with_name(f"{file.name}.schema-{old_version}")


def _stored_version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return found


def _too_new(found: str) -> Refused:
    return Refused(
        f"the database has schema {quoted(found)}, which is newer than this release's {VERSIONS[-1]}; "
        "upgrade kube-conductor"
    )


def _copy(file: Path, to: Path) -> None:
    try:
        with private_file.replacing(to) as draft, closing(sqlite3.connect(file)) as source:
            source.execute("VACUUM INTO ?", [draft.name])
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(
            f"the database was not migrated, as it cannot be copied to {to}: {error}"
        ) from error


def migrate(connection: sa.Connection, target: str) -> None:
    from alembic import command, config

    if version(connection) is None:
        postgresql.check_fit_for_inventory(connection)
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, target)
    if target >= OLDEST_COMPATIBLE:
        connection.execute(tables.compatibility.update().values(oldest_schema=OLDEST_COMPATIBLE))


def _create_inventory(connection: sa.Connection, meta: InventoryMeta) -> None:
    connection.execute(tables.header.insert(), asdict(meta))
    connection.execute(tables.lease.insert(), {"epoch": 0, "expires": 0})
