"""Word of each of the conductor's commits, so that those who wait for one need not keep asking the database.

It only saves time: a waiter that hears nothing looks for itself after a moment.
"""

import contextlib
import threading
import time
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import sqlalchemy as sa

from conductor.model.errors import Unavailable
from conductor.store.database import Database

_CHANNEL = "conductor_news"
_ANNOUNCE = sa.select(sa.func.pg_notify(_CHANNEL, sa.bindparam("topics", type_=sa.Text)))
_PAYLOAD_BYTES = 7_900
_TOPICS_REMEMBERED = 10_000


class News:
    """A topic is the id of a command that was decided, or the name of a host that changed."""

    def __init__(self) -> None:
        self.edition = 0
        self.live = False  # whether anyone is ringing
        self._latest: dict[str, int] = {}
        self._bells: WeakValueDictionary[str | None, threading.Event] = WeakValueDictionary()
        self._lock = threading.Lock()

    def ring(self, topics: Sequence[str] = ()) -> None:
        with self._lock:
            self.edition += 1
            if len(self._latest) > _TOPICS_REMEMBERED:
                self._latest.clear()
            self._latest.update(dict.fromkeys(topics, self.edition))
            for topic in (None, *topics):
                if bell := self._bells.pop(topic, None):
                    bell.set()

    def wait(self, seen: int, timeout: float, topic: str | None = None) -> None:
        """Until an edition after `seen`, or one that mentions `topic`."""
        with self._lock:
            if (self._latest.get(topic, 0) if topic else self.edition) > seen:
                return
            bell = self._bells.setdefault(topic, threading.Event())
        bell.wait(timeout)


def announce(connection: sa.Connection, topics: Sequence[str]) -> None:
    """Tell other processes when this transaction commits. SQLite has no way to."""
    if connection.dialect.name == "postgresql":
        connection.execute(_ANNOUNCE, {"topics": " ".join(topics)[:_PAYLOAD_BYTES]})


def relay(database: Database, news: News) -> None:
    """Ring for what the conductor announces from another process. On PostgreSQL this never returns."""
    while not database.is_sqlite:
        with contextlib.suppress(Unavailable, database.engine.dialect.loaded_dbapi.Error):
            _listen(database, news)
        news.live = False
        time.sleep(1)


def _listen(database: Database, news: News) -> None:
    with database.reading() as connection, contextlib.ExitStack() as cleanup:
        driver: Any = connection.connection.driver_connection
        connection.detach()  # A connection that has listened must not go back to the pool.
        cleanup.callback(connection.invalidate)  # Or SQLAlchemy would try to roll it back once it is lost.
        driver.autocommit = True
        driver.execute(f"LISTEN {_CHANNEL}")
        for notice in driver.notifies():
            news.live = True
            news.ring(notice.payload.split())
