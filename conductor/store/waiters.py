"""A bound on how many of a pool's threads may wait at the desk, so that the rest stay free for reads."""

import contextlib
import threading
from collections.abc import Iterator

from conductor.model.errors import Busy


class Waiters:
    def __init__(self, what: str, seats: int) -> None:
        self._refusal = f"{seats:,} {what} are waiting already; try again shortly"
        self._seats = threading.BoundedSemaphore(seats)

    @contextlib.contextmanager
    def seat(self) -> Iterator[None]:
        if not self._seats.acquire(blocking=False):
            raise Busy(self._refusal)
        try:
            yield
        finally:
            self._seats.release()
