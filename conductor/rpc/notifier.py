"""Sends history events as notifications: in order, at least once, and outside the conductor's thread."""

import contextlib
import math
import threading
import time

import oslo_messaging
from oslo_config import cfg
from prometheus_client import Counter, Gauge

from conductor.daemon.program import OutageLog
from conductor.model.errors import Invalid, OutcomeUnknown, Unavailable
from conductor.model.history import notifications
from conductor.model.history.events import Event
from conductor.model.text import one_line
from conductor.rpc import broker, oslo_internals, protocol
from conductor.store.commands.commit_notifier import CommitNotifier
from conductor.store.history import cursor
from conductor.store.hosts import inventory
from conductor.store.sql.database import Database

SENT = Counter("kube_conductor_notifications_sent", "Notifications that the broker has confirmed.")
UNSENT = Gauge("kube_conductor_notifications_unsent", "Events that have yet to be announced.")

_BATCH = 100  # Also the most notifications that a crash can make us send twice.
_PAUSE, _RETRY, _IDLE = 0.05, 1, 5


class Notifier:
    def __init__(self, conf: cfg.ConfigOpts, database: Database, commit_notifier: CommitNotifier) -> None:
        try:
            self._transport = broker.configured(conf, conf.notifications.transport_url)
        except Invalid as error:
            raise Invalid(f"[notifications] topic is set, so {error}") from None
        self._target = oslo_messaging.Target(
            exchange=protocol.EXCHANGE, topic=f"{conf.notifications.topic}.info"
        )
        self._database = database
        self._commit_notifier = commit_notifier
        UNSENT.set_function(self._backlog)

    def run(self, active: threading.Event) -> None:
        """Send notifications forever, but only while this process's conductor is the active one."""
        outage = OutageLog("notifications are being sent again")
        while active.wait():
            generation = self._commit_notifier.generation
            try:
                sent = self._send_batch()
            except (Unavailable, OutcomeUnknown) as error:
                outage.failed(f"notifications wait in the history, because {error}")
                time.sleep(_RETRY)
                continue
            if sent:
                outage.worked()
            if sent < _BATCH:
                # The pause batches events, so that we do not read and write once for each commit of a busy
                # conductor.
                time.sleep(_PAUSE)
                with contextlib.suppress(Unavailable):  # It is raised when the program is stopping.
                    self._commit_notifier.wait(generation, _IDLE)

    def _send_batch(self) -> int:
        with self._database.reading() as connection:
            if not (events := cursor.unsent(connection, _BATCH)):
                return 0
            inventory_id = inventory.load_meta(connection).id
        confirmed = None
        try:
            for event in events:
                self._send(inventory_id, event)
                confirmed = event.id
        finally:
            if confirmed is not None:
                with self._database.writing() as connection:
                    cursor.advance(connection, confirmed)
        return len(events)

    def _send(self, inventory_id: str, event: Event) -> None:
        context = {"user_name": event.actor, "request_id": event.request_id}
        message = notifications.message(inventory_id, event)
        try:
            oslo_internals.send_notification(self._transport, self._target, context, message)
        except broker.ERRORS as error:
            raise Unavailable(f"the broker did not take one: {one_line(str(error))}") from None
        SENT.inc()

    def _backlog(self) -> float:
        try:
            with self._database.reading() as connection:
                return cursor.backlog(connection)
        except Unavailable:
            return math.nan
