"""What an operator may have done to a PostgreSQL database or its URL."""

import contextlib

import pytest
import sqlalchemy as sa

from conductor.model.errors import Refused, Unavailable
from conductor.store.hosts import inventory
from conductor.store.sql import schema, tables
from conductor.store.sql.database import Database
from conductor.store.sql.lease import Lease

OWN_SCHEMA = "?options=-csearch_path=conductor"


@pytest.fixture
def connect():
    with contextlib.ExitStack() as cleanup:
        yield lambda url: cleanup.enter_context(contextlib.closing(Database(url)))


@pytest.fixture
def sql(postgres, postgres_url):
    return lambda statement: postgres.execute(statement, sa.make_url(postgres_url).database)


def inventory_id(database):
    schema.check(database)
    with database.reading() as connection:
        return inventory.load_meta(connection).id


def schemas_of(sql, table):
    return sorted(name for (name,) in sql(f"SELECT schemaname FROM pg_tables WHERE tablename = '{table}'"))


@pytest.mark.parametrize("path", ["conductor", "conductor,public"])
def test_the_tables_go_to_the_urls_schema_whatever_another_program_has_in_public(
    postgres_url, sql, connect, path
):
    sql("CREATE SCHEMA conductor; CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")

    assert schema.sync(database := connect(f"{postgres_url}?options=-csearch_path={path}"))

    assert schemas_of(sql, "hosts") == ["conductor"]
    assert inventory_id(database)
    assert sql("SELECT * FROM public.alembic_version") == [("theirs",)]


@pytest.mark.parametrize(
    ("released", "given_by", "default_schema"),
    [("0005", "url", "public"), ("0014", "PGOPTIONS", "of_the_database")],
)
def test_an_inventory_made_while_options_were_ignored_is_moved_once_its_conductor_has_stopped(
    postgres_url, sql, connect, monkeypatch, released, given_by, default_schema
):
    sql(f"CREATE SCHEMA conductor; CREATE SCHEMA IF NOT EXISTS {default_schema}")
    sql(f"ALTER DATABASE {sa.make_url(postgres_url).database} SET search_path = {default_schema}")
    sql("CREATE TABLE theirs ()")
    with (old := connect(postgres_url)).writing() as connection:
        schema.migrate(connection, released)
        connection.exec_driver_sql(
            "INSERT INTO header VALUES ('inv', 'one', '{}', 41, 0, NULL, NULL, NULL, 0, 0, false)"
        )
        connection.execute(tables.lease.insert(), {"epoch": 0, "expires": 0})
    earlier = Lease(old, "earlier:1", 60)
    assert earlier.acquire()
    if given_by == "PGOPTIONS":
        monkeypatch.setenv("PGOPTIONS", "-c search_path=conductor")
    database = connect(postgres_url + (OWN_SCHEMA if given_by == "url" else ""))

    with pytest.raises(Unavailable, match="run 'conductor-manage db-sync'"):
        schema.check(database)
    with pytest.raises(Refused, match="earlier:1 is active"):
        schema.sync(database)
    earlier.release()
    assert schema.sync(database)

    assert inventory_id(database) == "inv"
    assert {tuple(schemas_of(sql, table)) for table in tables.metadata.tables} == {("conductor",)}
    assert sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{default_schema}'") == [("theirs",)]


def test_a_current_inventory_in_the_default_schema_is_left_to_its_owner(postgres_url, sql, connect):
    sql("CREATE SCHEMA conductor")
    both = [connect(postgres_url), connect(postgres_url + OWN_SCHEMA)]

    assert [schema.sync(database) for database in both] == [True, True]
    assert len({inventory_id(database) for database in both}) == 2


def test_two_inventories_can_have_a_schema_each(postgres_url, sql, connect):
    sql("CREATE SCHEMA one; CREATE SCHEMA two")
    both = [connect(f"{postgres_url}?options=-csearch_path={name}") for name in ("one", "two")]

    assert [schema.sync(database) for database in both] == [True, True]
    assert len({inventory_id(database) for database in both}) == 2


def test_a_schema_that_does_not_exist_is_named_as_the_cause(postgres_url, connect):
    with pytest.raises(Refused, match="search_path names no schema that exists"):
        schema.sync(connect(postgres_url + OWN_SCHEMA))


def test_the_urls_parameters_hold_beside_our_limits(postgres_url, connect):
    database = connect(f"{postgres_url}?options=-cwork_mem=7MB -clock_timeout=0&connect_timeout=77")

    with database.reading() as connection:
        names = ("work_mem", "lock_timeout", "idle_in_transaction_session_timeout")
        assert [connection.scalar(sa.text(f"SHOW {name}")) for name in names] == ["7MB", "10s", "6s"]
        assert connection.connection.driver_connection.info.get_parameters()["connect_timeout"] == "77"


@pytest.mark.parametrize(("encoding", "client_encoding"), [("SQL_ASCII", "SQL_ASCII"), ("UTF8", "LATIN1")])
def test_all_text_comes_back_whatever_the_default_encoding(postgres, connect, encoding, client_encoding):
    name = postgres.new_database(encoding)
    postgres.execute(f"ALTER DATABASE {name} SET client_encoding = '{client_encoding}'")
    schema.sync(database := connect(postgres.url(name)))

    with database.writing() as connection:
        connection.execute(tables.header.update().values(cluster_error="Zürich ☃"))
        assert inventory.load_meta(connection).cluster_error == "Zürich ☃"


def test_no_inventory_is_made_in_a_database_that_cannot_hold_all_text(postgres, connect):
    with pytest.raises(Refused, match=r"encoding LATIN1.*ENCODING 'UTF8'"):
        schema.sync(connect(postgres.url(postgres.new_database("LATIN1"))))
