"""Limits how many of a pool's threads may wait for commands, so that the rest stay free for reads."""

import contextlib
import threading
from collections.abc import Iterator

from conductor.model.errors import Busy


class Waiters:
    def __init__(self, what: str, limit: int) -> None:
        self._refusal = f"{limit:,} {what} are waiting already; try again shortly"
        self._permits = threading.BoundedSemaphore(limit)

    @contextlib.contextmanager
    def admit(self) -> Iterator[None]:
        """Count the caller as a waiter until the block ends, or raise Busy if the limit has been reached."""
        if not self._permits.acquire(blocking=False):
            raise Busy(self._refusal)
        try:
            yield
        finally:
            self._permits.release()
