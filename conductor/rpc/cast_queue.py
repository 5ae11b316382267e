"""The queue in which casts wait, and a connection that is its only consumer."""

import contextlib
from collections.abc import Callable
from datetime import UTC, datetime

import amqp
import kombu
import oslo_messaging

from conductor.rpc import oslo_internals, protocol
from conductor.store.commands.journal import CASTS_IN_FLIGHT

_LOCK = f"{protocol.CASTS}.lock"
_TIMEOUT, _TIME_TO_CLOSE = 20, 1  # In seconds.
# By default RabbitMQ 4 drops a message that 20 consumers in a row have left unacknowledged.
_QUORUM = {"x-queue-type": "quorum", "x-delivery-limit": 1_000_000_000}


class CastQueue:
    """A connection to the casts' queue. When it ends, the broker puts back what it has not acknowledged."""

    def __init__(self, transport: oslo_messaging.Transport, heartbeat: int) -> None:
        self.empty_at: datetime | None = None  # Set if the queue was empty when consuming began.
        self._connection, self._durable, self._quorum = oslo_internals.new_connection(transport, heartbeat)

    def try_consume(self, on_message: Callable[[kombu.Message], None]) -> bool:
        """Start consuming, or return False if an earlier consumer may still hold messages.

        Later casts would overtake those. An exclusive queue serves as the lock, because the broker deletes
        it with its connection, and a quorum queue has no exclusive consumers.
        """
        self._connection.ensure_connection(max_retries=0)
        self._connection.connection.sock.settimeout(_TIMEOUT)
        channel, now = self._connection.default_channel, datetime.now(UTC)
        try:
            channel.queue_declare(_LOCK, exclusive=True, arguments={"x-queue-type": "classic"})
        except amqp.ResourceLocked:
            return False
        try:
            found = channel.queue_declare(protocol.CASTS, passive=True)
        except amqp.NotFound:
            arguments = _QUORUM if self._quorum else None
            found = channel.queue_declare(
                protocol.CASTS, durable=self._durable, auto_delete=False, arguments=arguments
            )
        if found.consumer_count:
            return False
        self.empty_at = None if found.message_count else now
        channel.queue_bind(protocol.CASTS, protocol.EXCHANGE, protocol.CASTS)
        kombu.Consumer(
            channel,
            kombu.Queue(protocol.CASTS),
            auto_declare=False,
            prefetch_count=CASTS_IN_FLIGHT,
            on_message=on_message,
            on_decode_error=lambda message, _error: on_message(message),
        ).consume()
        return True

    def receive(self, timeout: float) -> bool:
        """Wait for one message and keep the connection alive. Return whether one came."""
        try:
            self._connection.drain_events(timeout=timeout)
        except TimeoutError:
            received = False
        else:
            received = True
        self._connection.heartbeat_check()
        return received

    def close(self) -> None:
        if self._connection.connected:
            with contextlib.suppress(amqp.AMQPError, OSError):
                self._connection.connection.sock.settimeout(_TIME_TO_CLOSE)
                self._connection.connection.close()
        self._connection.collect()
