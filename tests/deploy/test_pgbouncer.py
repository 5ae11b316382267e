"""The store and the whole service behind a real PgBouncer."""

import contextlib
import io

import pytest
import sqlalchemy as sa

from conductor.model.errors import Refused, Unavailable
from conductor.store.backup import backup
from conductor.store.sql import schema
from conductor.store.sql.database import Database
from conductor.store.sql.lease import Lease
from tests.integration.conftest import deploy
from tests.integration.store.test_store import after_a_batch, after_a_statement
from tests.testbed import wait_for
from tests.testbed.postgres import PgBouncer

__all__ = ["deploy"]


@pytest.fixture(params=["session", "transaction"])
def pgbouncer(request, postgres):
    with PgBouncer(postgres, request.param) as pgbouncer:
        yield pgbouncer


@pytest.fixture
def url(pgbouncer, postgres):
    return pgbouncer.url(postgres.new_database())


@pytest.fixture
def connect(url):
    with contextlib.ExitStack() as cleanup:
        yield lambda **limits: cleanup.enter_context(contextlib.closing(Database(url, **limits)))


def test_commands_reach_the_node_before_and_after_a_standby_takes_over(url, transport_url, deploy, cluster):
    cluster.add_node("w1")
    system = deploy(transport_url=transport_url, database_url=url, conductors=2)
    system.http.adopt("w1")

    def assign(values):
        for value in values:
            system.http.post("hosts/w1/labels", {"labels": {"n": str(value)}, "overwrite": True})
        wait_for(lambda: cluster.labels("w1") == {"n": str(values[-1])})

    assign(range(10))  # psycopg would prepare a statement after its fifth use.
    (first := system.active()).stop()
    system.active(other_than=first)
    assign(range(10, 20))

    assert " ERROR " not in system.logs()


@pytest.mark.parametrize("freezing", [after_a_statement, after_a_batch])
def test_a_holder_that_freezes_in_a_transaction_loses_the_lease(connect, freezing):
    frozen, standby = connect(idle_timeout=0.5), connect()
    schema.sync(standby)
    old, new = Lease(frozen, "old", 0.2), Lease(standby, "new", 60)
    assert old.acquire()

    with pytest.raises(Unavailable), frozen.writing() as connection:
        old.hold(connection)
        freezing(connection)
        wait_for(new.acquire)
        old.hold(connection)


def test_our_limits_hold_in_each_transaction_and_never_reach_another_program(connect):
    ours = connect(timeout=7)
    theirs = sa.create_engine(ours.url, poolclass=sa.NullPool)
    show = sa.text("SHOW lock_timeout")

    for transaction in (ours.reading, ours.writing):
        with transaction() as connection:
            assert connection.scalar(show) == "7s"
        with theirs.connect() as connection:
            assert connection.scalar(show) == "0"


def test_a_listen_works_in_session_mode_and_is_not_left_in_a_shared_session(connect, pgbouncer):
    database = connect()
    with database.engine.connect() as listener:
        driver = listener.connection.driver_connection
        driver.autocommit = True
        driver.execute("LISTEN news")

        def channels_after_a_notify():
            with database.writing() as connection:
                connection.exec_driver_sql("NOTIFY news")
                return connection.scalars(sa.select(sa.func.pg_listening_channels())).all()

        # Five transactions are enough to visit each of the pool's sessions.
        assert [channels_after_a_notify() for _ in range(10)][5:] == [[]] * 5
        if pgbouncer.pool_mode == "session":
            assert len(list(driver.notifies(timeout=30, stop_after=10))) == 10


def test_a_backup_can_be_taken(connect):
    schema.sync(database := connect())

    assert backup.save(database, io.BytesIO()).schema == schema.VERSIONS[-1]


@pytest.mark.parametrize("pgbouncer", ["statement"], indirect=True)
def test_statement_pooling_is_refused_with_the_modes_that_work(connect):
    with pytest.raises(Refused, match=r"pool_mode = statement.*session or transaction"):
        schema.check(connect())
