"""The schema, the lease, the journal and retention, the same on SQLite and on PostgreSQL."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace

from conductor import conf
from conductor.model.commands.receipts import CommandState
from conductor.model.errors import Refused, Unavailable
from conductor.model.history.events import Caller, Event
from conductor.model.hosts.host import Host, Join
from conductor.model.hosts.locks import Drain
from conductor.model.kubernetes.entries import Entry, EntryKey, Kind
from conductor.model.status.commands import Pause, Resume
from conductor.store.commands import journal
from conductor.store.commands.command_service import CommandOptions, CommandService
from conductor.store.commands.journal import Decision
from conductor.store.history import events as history
from conductor.store.hosts import inventory
from conductor.store.sql import lease, schema, tables
from conductor.store.sql.database import Database
from conductor.store.sql.lease import Lease, LeaseLost
from conductor.store.sql.postgresql import allow_idle
from tests.testbed import wait_for

NOW = datetime(2030, 1, 2, 3, 4, 5, 678, UTC)
only_postgresql = pytest.mark.parametrize("connect", ["postgresql"], indirect=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def connect(request, tmp_path):
    """A function that opens the same empty database again each time, as separate processes would."""
    on_disk = f"sqlite:///{tmp_path}/inventory.db"
    url = on_disk if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    opened = []

    def connect(idle_timeout=60):
        opened.append(Database(url, timeout=60, idle_timeout=idle_timeout))
        return opened[-1]

    yield connect
    for database in opened:
        database.close()


@pytest.fixture
def database(connect):
    schema.sync(database := connect())
    return database


def command_service_at(database):
    return CommandService(database, conf.defaults(), lambda _: None)


def submit(database, command=None, *, actor="admin", **terms):
    return (
        command_service_at(database)
        .submit(command or Resume(), CommandOptions(caller=Caller(actor), **terms))
        .id
    )


def take(connection):
    return [submission.id for submission in journal.take_pending(connection, 1_000, (), ())]


def apply_pending(database):
    with database.writing() as connection:
        taken = take(connection)
        journal.decide(connection, [Decision(each, CommandState.APPLIED) for each in taken])
    return taken


def at_once(*calls):
    start = threading.Barrier(len(calls))

    def on_the_signal(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(on_the_signal, calls))


# The schema


def test_the_migrations_make_exactly_the_tables(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, tables.metadata) == []


def test_each_migration_follows_the_last(connect):
    database = connect()
    for version in schema.VERSIONS:
        with database.writing() as connection:
            schema.migrate(connection, version)
            assert schema.version(connection) == version
    assert len(set(schema.VERSIONS)) == len(schema.VERSIONS)


def test_an_online_migration_only_adds(connect):
    def columns(connection):
        found = sa.MetaData()
        found.reflect(connection)
        return {str(column): column for table in found.tables.values() for column in table.c}

    with connect().writing() as connection:
        schema.migrate(connection, schema.OLDEST_COMPATIBLE)
        for version in schema.VERSIONS[schema.VERSIONS.index(schema.OLDEST_COMPATIBLE) + 1 :]:
            before = columns(connection)
            schema.migrate(connection, version)
            after = columns(connection)
            for name, old in before.items():
                assert (str(after[name].type), after[name].nullable) == (str(old.type), old.nullable), name
            for name in after.keys() - before.keys():
                in_old_table = any(old.table.name == after[name].table.name for old in before.values())
                assert after[name].nullable or after[name].server_default or not in_old_table, name
        assert connection.scalar(tables.compatibility.select()) == schema.OLDEST_COMPATIBLE


@pytest.mark.parametrize("released", ["0005", "0014"])
def test_a_released_schema_is_migrated_only_with_no_conductor_and_then_shuts_its_programs_out(
    connect, released
):
    with (database := connect()).writing() as connection:
        schema.migrate(connection, released)
        connection.execute(tables.lease.insert(), {"epoch": 0, "expires": 0})
    earlier = Lease(database, "earlier:1", 60)
    assert earlier.acquire()

    with pytest.raises(Refused, match="earlier:1 is active"):
        schema.sync(connect())
    earlier.release()
    assert schema.sync(connect())

    with database.reading() as connection:
        assert connection.scalar(tables.compatibility.select()) == schema.OLDEST_COMPATIBLE > released


def test_of_two_db_syncs_at_once_one_founds_the_inventory(connect):
    first, second = connect(), connect()
    with pytest.raises(Unavailable, match="has no schema; run 'conductor-manage db-sync'"):
        schema.check(first)

    assert sorted(at_once(lambda: schema.sync(first), lambda: schema.sync(second))) == [False, True]
    with first.reading() as connection:
        assert inventory.load_meta(connection).revision == 0


@pytest.mark.parametrize("attempt", [schema.check, schema.sync])
def test_a_newer_schema_that_breaks_this_release_is_refused(database, attempt):
    with database.writing() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
        connection.execute(tables.compatibility.update().values(oldest_schema="9999"))

    with pytest.raises(Refused, match="newer than this release"):
        attempt(database)


def test_a_host_comes_back_as_it_was_saved(database):
    label, taint = EntryKey(Kind.LABEL, "a"), EntryKey(Kind.TAINT, "a", "NoSchedule")
    bare = Host(id=2**40, uuid=str(uuid.uuid4()), hostname=None, node_name=None, created_at=NOW)
    full = replace(
        bare,
        hostname="Worker",
        details={"place": "Zürich"},
        entries={
            label: Entry("", 2**40),
            taint: Entry(None, 2),
            EntryKey(Kind.ANNOTATION, "a"): Entry("☃\n", 3),
        },
        drain=Drain(NOW, force=True),
        join=Join("abcdef", NOW, None, "boot"),
    )
    changed = replace(full, entries={label: Entry(None, 4)}, drain=None)

    for old, new in [(None, bare), (bare, full), (full, changed), (changed, None)]:
        with database.writing() as connection:
            inventory.save_hosts(connection, [(old, new)])
        with database.reading() as connection:
            assert inventory.load_hosts(connection) == ([new] if new else [])


# The lease


def test_one_of_many_conductors_gets_the_lease_and_the_next_once_it_is_released(database, connect):
    leases = [Lease(connect(), f"conductor {number}", 60) for number in range(4)]

    won = at_once(*(each.acquire for each in leases))

    assert won.count(True) == 1
    leases.pop(won.index(True)).release()
    with database.reading() as connection:
        assert lease.holder(database, connection) is None
    assert at_once(*(each.acquire for each in leases)).count(True) == 1
    for each in leases:
        each.release()


@only_postgresql
def test_a_holder_that_went_silent_can_neither_write_nor_release_its_successors_lease(database, connect):
    old, new = Lease(database, "same name", 0.2), Lease(connect(), "same name", 60)
    assert old.acquire()

    wait_for(new.acquire)

    with pytest.raises(LeaseLost), database.writing() as connection:
        old.hold(connection)
    old.release()
    assert not old.acquire()


def after_a_statement(connection):
    connection.execute(tables.header.update().values(revision=7))


def after_a_batch(connection):
    connection.execute(tables.header.update(), [{"revision": 6}, {"revision": 7}])


def before_reading_a_long_reply(connection):
    connection.connection.driver_connection.pgconn.send_query(b"SELECT repeat('x', 50000000)")


@only_postgresql
@pytest.mark.parametrize("freezing", [after_a_statement, after_a_batch, before_reading_a_long_reply])
def test_a_holder_that_freezes_in_a_transaction_loses_it_and_the_lease(database, connect, freezing):
    frozen = connect(idle_timeout=1)
    old, new = Lease(frozen, "old", 0.2), Lease(database, "new", 60)
    assert old.acquire()

    with pytest.raises(Unavailable), frozen.writing() as connection:
        old.hold(connection)
        freezing(connection)
        wait_for(new.acquire)
        old.hold(connection)

    with database.reading() as connection:
        assert (inventory.load_meta(connection).revision, lease.holder(database, connection)) == (0, "new")


@only_postgresql
def test_a_standby_spares_a_holder_that_asked_for_time_and_sessions_that_are_not_ours(database, connect):
    busy, frozen = connect(idle_timeout=0.5), connect(idle_timeout=0.5)
    old, new = Lease(busy, "old", 0.2), Lease(database, "new", 60)
    assert old.acquire()
    stranger = sa.create_engine(database.url, poolclass=sa.NullPool)

    with busy.writing() as working, stranger.begin() as foreign, frozen.engine.connect() as last:
        allow_idle(working, 60)
        old.hold(working)
        foreign.exec_driver_sql("SELECT pg_current_xact_id()")
        pid = last.scalar(sa.select(sa.func.pg_backend_pid()))
        after_a_batch(last)

        def the_last_to_fall_silent_is_gone():
            assert not new.acquire()
            with database.reading() as connection:
                return not connection.scalar(sa.text(f"SELECT pid FROM pg_stat_activity WHERE pid = {pid}"))

        wait_for(the_last_to_fall_silent_is_gone)
        last.invalidate()
        old.hold(working)
        assert foreign.scalar(sa.select(1)) == 1


# The journal


def test_a_withdrawn_command_is_never_taken(database):
    first, second, third = (submit(database) for _ in range(3))

    assert command_service_at(database).withdraw(second).state is CommandState.WITHDRAWN

    assert apply_pending(database) == [first, third]


@pytest.mark.parametrize("end", ["commit", "roll back"])
def test_a_withdrawal_waits_for_the_conductor_that_has_taken_the_command(database, connect, end):
    command, api, withdrawing = submit(database), connect(), threading.Event()
    sa.event.listen(api.engine, "before_cursor_execute", lambda *_: withdrawing.set())

    with ThreadPoolExecutor() as threads, database.writing() as connection:
        assert take(connection) == [command]
        withdrawal = threads.submit(command_service_at(api).withdraw, command)
        assert withdrawing.wait(30)
        journal.decide(connection, [Decision(command, CommandState.APPLIED)])
        if end == "roll back":
            connection.rollback()

    assert withdrawal.result().state is (CommandState.APPLIED if end == "commit" else CommandState.WITHDRAWN)


def test_a_command_is_applied_or_withdrawn_and_never_both(database, connect):
    command_service = command_service_at(connect())
    for _ in range(30):
        command = submit(database)

        taken, receipt = at_once(lambda: apply_pending(database), lambda: command_service.withdraw(command))  # noqa: B023

        assert receipt.state is (CommandState.APPLIED if taken else CommandState.WITHDRAWN)
        assert command_service.receipt(command).state is receipt.state


@only_postgresql
def test_a_command_that_commits_after_a_later_one_is_still_taken(database):
    template = command_service_at(database).submit(Resume(), CommandOptions(caller=Caller("admin")))
    apply_pending(database)

    with database.writing() as slow:
        journal.append(slow, replace(template, id="slow"))
        quick = submit(database)
        assert apply_pending(database) == [quick]

    assert apply_pending(database) == ["slow"]


def test_an_idempotency_key_names_one_command_of_one_caller(database, connect):
    apis = [connect() for _ in range(4)]

    [first] = set(at_once(*(lambda api=api: submit(api, idempotency_key="k") for api in apis)))

    assert apply_pending(database) == [first]
    assert submit(database, idempotency_key="k") == first
    assert submit(database, idempotency_key="k", actor="someone else") != first
    with pytest.raises(Refused, match="'k' was used for another command"):
        submit(database, Pause(), idempotency_key="k")


def test_neither_a_dry_run_nor_a_withdrawn_command_uses_up_its_key(database):
    dry_run_receipt = submit(database, idempotency_key="k", dry_run=True)
    withdrawn = command_service_at(database).withdraw(submit(database, idempotency_key="k")).id

    assert len({dry_run_receipt, withdrawn, submit(database, idempotency_key="k")}) == 3


@only_postgresql
def test_a_repeat_that_meets_the_withdrawal_of_the_first_takes_its_place(database, connect):
    first, api = submit(database, idempotency_key="k"), connect()

    @sa.event.listens_for(api.engine, "after_cursor_execute")
    def withdraw_once_the_key_has_clashed(connection, cursor, statement, *_):
        if statement.startswith("INSERT"):
            command_service_at(database).withdraw(first)

    repeat = submit(api, idempotency_key="k")

    assert (repeat != first, apply_pending(database)) == (True, [repeat])


# Retention


def prune(database, **bounds):
    past = datetime.fromtimestamp(0, UTC)
    with database.writing() as connection:
        history.prune(
            connection, **{"max_events": 99, "events_before": past, "commands_before": past} | bounds
        )
        return list(connection.scalars(sa.select(tables.history.c.revision).order_by(tables.history.c.id)))


def test_events_go_by_age_and_by_number_oldest_first(database):
    events = [Event(at=NOW + timedelta(days=day), revision=day, actor="a", action="b") for day in range(6)]
    with database.writing() as connection:
        history.record(connection, events)

    assert prune(database, events_before=NOW + timedelta(days=2)) == [2, 3, 4, 5]
    assert prune(database, max_events=3) == [3, 4, 5]


def test_an_old_outcome_goes_with_its_key_and_a_pending_command_stays(database):
    old = submit(database, idempotency_key="k")
    apply_pending(database)
    pending = submit(database)

    prune(database, commands_before=datetime.fromtimestamp(time.time() + 3_600, UTC))

    assert apply_pending(database) == [pending]
    assert submit(database, idempotency_key="k") != old
