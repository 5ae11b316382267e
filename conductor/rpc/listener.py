"""Keeps a consumer running on the calls' topic, through broker outages and crashes."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import oslo_messaging
from oslo_config import cfg

from conductor.daemon.program import OutageLog
from conductor.model.commands.receipts import Receipt
from conductor.model.errors import ConductorError, Invalid, OutcomeUnknown, Unavailable
from conductor.model.text import one_line
from conductor.rpc import broker, protocol
from conductor.rpc.channel import RpcChannel
from conductor.rpc.endpoint import RpcEndpoint, for_the_wire
from conductor.rpc.oslo_internals import BoundedServer

LOG = logging.getLogger(__name__)

_PING_TIMEOUT, _TIME_TO_OPEN, _RETRY = 10, 30, 1  # In seconds.
_MISSED_PINGS = 3
# oslo.messaging makes a queue for each server name and never deletes it. A pod has a new host name after each
# restart, so all conductors share one name. The broker deals out the pings to them in turn.
_SERVER = "pings"
_PINGS_TO_WAKE = 4  # Enough to reach a particular conductor, if there are at most four.


def _explain_size(result: Any, cause: Exception) -> ConductorError | None:
    """Return the error to send in place of a reply that is too large for the broker."""
    if not (sizes := broker.size_refusal(cause)):
        return None
    try:
        receipt = msgspec.convert(result, Receipt)
    except msgspec.ValidationError:
        return for_the_wire(Invalid(f"the reply is {sizes}; ask with a smaller limit, or over HTTP"))
    # Any other kind of error would tell the caller that nothing has changed.
    detail = f"command {receipt.id} is {receipt.state}, but its receipt is {sizes}; read it over HTTP"
    return for_the_wire(OutcomeUnknown(detail, receipt.id))


class RpcListener:
    """Consumes a topic, and replaces the consumer when it goes silent or the broker has been down.

    After a broker crash, a consumer may reconnect and then receive nothing, without any error. To detect
    that, the listener pings its consumer through the broker.
    """

    def __init__(
        self,
        conf: cfg.ConfigOpts,
        transport: oslo_messaging.Transport,
        topic: str,
        endpoint: RpcEndpoint,
        *,
        threads: int,
    ) -> None:
        target = oslo_messaging.Target(exchange=protocol.EXCHANGE, topic=topic, server=_SERVER)
        self._new_consumer = partial(
            BoundedServer, transport, target, endpoint, threads=threads, reply_fallback=_explain_size
        )
        self._topic = topic
        self._channel = RpcChannel(transport, topic)
        self._interval = conf.rpc.ping_interval
        self._outage = OutageLog(f"the broker is back for topic {topic}")
        self._closed = threading.Event()

    def close(self) -> None:
        """Make `run` return, once the messages in progress have been handled."""
        self._closed.set()

    def run(self) -> None:
        while not self._closed.is_set():
            if self._ping():
                self._consume()
            else:
                self._closed.wait(_RETRY)

    def _consume(self) -> None:
        consumer = self._new_consumer()
        opening, due = self._in_background(consumer.open), time.monotonic() + _TIME_TO_OPEN
        # We count pings and not seconds, so that a slow machine is not mistaken for a silent consumer.
        while not self._closed.wait(self._interval):
            if consumer.missed_pings >= _MISSED_PINGS:
                LOG.warning(
                    "topic %s has been silent for %d pings; listening anew", self._topic, _MISSED_PINGS
                )
                break
            if not opening.is_alive() or time.monotonic() > due:
                consumer.missed_pings += 1
            if not self._ping():
                break
        closing = self._in_background(consumer.close)
        # A consumer notices that it should stop only when its wait for the next message ends.
        with contextlib.suppress(Unavailable):
            for _ in range(_PINGS_TO_WAKE):
                closing.join(0.02)
                if closing.is_alive():
                    self._channel.ping(1, _SERVER)
        if self._closed.is_set():
            closing.join()

    def _ping(self) -> bool:
        try:
            self._channel.ping(_PING_TIMEOUT, _SERVER)
        except Unavailable as error:
            self._outage.failed(f"topic {self._topic} is not served, because {error}")
            return False
        self._outage.worked()
        return True

    def _in_background(self, step: Callable[[], None]) -> threading.Thread:
        """Run `step` in a new thread, because opening and closing both block while the broker is down."""

        def attempt() -> None:
            try:
                step()
            except Exception as error:  # noqa: BLE001 - the driver lets many kinds through
                level = logging.WARNING if step.__name__ == "open" else logging.DEBUG
                LOG.log(level, "cannot %s topic %s: %s", step.__name__, self._topic, one_line(str(error)))

        thread = threading.Thread(target=attempt, name=f"{step.__name__}-{self._topic}", daemon=True)
        thread.start()
        return thread
