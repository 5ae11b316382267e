"""Connections and transactions that behave the same on SQLite and on PostgreSQL."""

import contextlib
import itertools
import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from oslo_config import cfg
from sqlalchemy.dialects import postgresql, sqlite

from conductor.clock import Clock
from conductor.conf.default import connection_url
from conductor.model.errors import ConductorError, Invalid, OutcomeUnknown, Unavailable
from conductor.model.text import one_line
from conductor.store.sql import private_file
from conductor.store.sql.postgresql import postgresql_engine


class FairSemaphore:
    """Hands each released permit to the thread that has waited longest.

    With `threading.Semaphore` or SQLAlchemy's pool, a newcomer can take the permit first. Under load, some
    threads then wait until they time out while others are served again and again.
    """

    def __init__(self, permits: int) -> None:
        self._free = permits
        self._queue: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    def acquire(self, timeout: float, keep_waiting: Callable[[], bool] = lambda: False) -> bool:
        """Take a permit, or return False after `timeout`.

        The wait is repeated while `keep_waiting` is true.
        """
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            self._queue.append(granted := threading.Event())
        while not granted.wait(timeout) and keep_waiting():
            pass
        with self._lock:
            if not granted.is_set():
                self._queue.remove(granted)
            return granted.is_set()

    def release(self) -> None:
        with self._lock:
            if self._queue:
                self._queue.popleft().set()
            else:
                self._free += 1


OFFLINE_IDLE = 600  # A migration, backup or import may leave its transaction idle for this many seconds.
_ROWS_AT_ONCE = 1_000
# One process has at most this many transactions open. More would only compete for the interpreter.
_READERS, _WRITERS = 4, 4
# On SQLite, writers wait up to this many seconds for another transaction of this process.
_LONGEST_WRITE = 300

Upsert = sqlite.Insert | postgresql.Insert  # An INSERT that can take an ON CONFLICT clause.
UPSERTS: dict[str, Callable[[sa.Table], Upsert]] = {"sqlite": sqlite.insert, "postgresql": postgresql.insert}


class Database:
    """A SQLite or PostgreSQL database.

    Its errors are raised as Unavailable or, during a commit, as OutcomeUnknown.
    """

    def __init__(
        self, url: str | sa.URL, *, timeout: float = 10, idle_timeout: float = 6, clock: Clock = time
    ) -> None:
        self.url = _parse(url)
        self.clock = clock
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.file = Path(self.url.database) if self.is_sqlite and self.url.database else None
        self._timeout = timeout
        # Readers and writers have separate queues, so that writers waiting for a lock never delay a reader.
        self._readers = FairSemaphore(_READERS)
        self._writers = FairSemaphore(1 if self.is_sqlite else _WRITERS)
        self._write_began_at: float | None = None
        self._write_ended_at = -math.inf
        # The semaphores are the limit, so the pool itself never makes a thread wait.
        pool = {"pool_size": _READERS + _WRITERS, "max_overflow": -1, "pool_use_lifo": True}
        if self.is_sqlite:
            self.engine = _sqlite(self.url, timeout, **(pool if self.file else {}))
        else:
            self.engine = postgresql_engine(self.url, timeout, idle_timeout, **pool)

    @classmethod
    def configured(cls, conf: cfg.ConfigOpts, *, offline: bool = False) -> "Database":
        try:
            url = connection_url(conf)
        except OSError as error:
            raise Invalid(f"the state directory cannot be used: {error}") from None
        idle_timeout = OFFLINE_IDLE if offline else conf.conductor.lease_ttl
        database = cls(url, timeout=conf.database.timeout, idle_timeout=idle_timeout)
        if database.file:
            # If it is a symbolic link, the copies lie beside the link, and the rest beside its target.
            for file in (database.file, database.file.resolve()):
                private_file.restrict(file, "-wal", "-shm", "-journal", ".lock", ".schema-*")
        return database

    def __str__(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a read transaction, which sees one consistent snapshot."""
        with self._connection(self._readers) as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection
            if not self.is_sqlite:
                connection.commit()  # A rollback would make psycopg drop its prepared statements.

    @contextlib.contextmanager
    def autocommit(self) -> Iterator[sa.Connection]:
        """Open a connection for a single SELECT, saving the round trips that begin and end a transaction."""
        with self._connection(self._readers) as connection:
            yield connection if self.is_sqlite else connection.execution_options(isolation_level="AUTOCOMMIT")

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Open a write transaction, which commits if the block raises no exception."""
        with (
            self._connection(self._writers, self._own_writes_in_progress) as connection,
            self._begin_write(connection),
        ):
            yield connection
            with _failing_as(OutcomeUnknown):
                connection.commit()

    def seconds_in_write(self) -> float:
        """Return for how long this process has held SQLite's write lock, or 0 if it does not hold it."""
        began_at = self._write_began_at
        return 0 if began_at is None else time.monotonic() - began_at

    def seconds(self) -> sa.ColumnElement[Any]:
        """Return a SQL expression for the current time in seconds, by a clock that all clients share."""
        if self.is_sqlite:
            return sa.bindparam(None, callable_=self.clock.time, type_=sa.Double)
        return sa.extract("epoch", sa.func.clock_timestamp())

    def close(self) -> None:
        self.engine.dispose()

    @contextlib.contextmanager
    def _connection(
        self, queue: FairSemaphore, keep_waiting: Callable[[], bool] = lambda: False
    ) -> Iterator[sa.Connection]:
        if not queue.acquire(self._timeout, keep_waiting):
            raise Unavailable(
                f"the database failed: it kept all of our connections busy for {self._timeout:g} s"
            )
        try:
            with _failing_as(Unavailable), self.engine.connect() as connection:
                yield connection
        finally:
            queue.release()

    @contextlib.contextmanager
    def _begin_write(self, connection: sa.Connection) -> Iterator[None]:
        """On SQLite, take the write lock and record for how long it is held."""
        if not self.is_sqlite:
            yield
            return
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        self._write_began_at = time.monotonic()
        try:
            yield
        finally:
            self._write_ended_at, self._write_began_at = time.monotonic(), None

    def _own_writes_in_progress(self) -> bool:
        """Return whether SQLite's writers are waiting for this process's work, and not another's lock."""
        if held := self.seconds_in_write():
            return held < _LONGEST_WRITE
        return time.monotonic() - self._write_ended_at < self._timeout


def execute_in_slices(
    connection: sa.Connection, statement: sa.Executable, rows: Iterable[dict[str, Any]]
) -> None:
    """Execute a statement for many rows, a slice at a time, to bound the memory that it takes.

    SQLAlchemy copies each row several times, and a process keeps most of the memory that it has once used.
    """
    remaining = iter(rows)
    while batch := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
        connection.execute(statement, batch)


@contextlib.contextmanager
def _failing_as(kind: type[ConductorError]) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise kind(f"the database failed: {one_line(str(error.orig))}") from error


def _parse(text: str | sa.URL) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise Invalid(
            "[database] connection is not a URL like postgresql://USER:PASSWORD@HOST/NAME"
        ) from None
    drivers = {"sqlite": "sqlite", "postgresql": "postgresql+psycopg", "postgres": "postgresql+psycopg"}
    if url.get_backend_name() not in drivers:
        raise Invalid(f"[database] connection names {url.get_backend_name()}; use SQLite or PostgreSQL")
    return url.set(drivername=drivers[url.get_backend_name()])


def _sqlite(url: sa.URL, timeout: float, **pool: object) -> sa.Engine:
    # With no isolation level the driver begins no transactions of its own, so we can choose their kind.
    arguments = {"timeout": timeout, "isolation_level": None}
    engine = sa.create_engine(url, connect_args=arguments, hide_parameters=True, **pool)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")

    return engine
