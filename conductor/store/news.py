"""A bell that the conductor rings after each commit, so that waiters in its own process need not poll."""

import threading


class News:
    def __init__(self) -> None:
        self.edition = 0
        self._changed = threading.Condition()

    def ring(self) -> None:
        with self._changed:
            self.edition += 1
            self._changed.notify_all()

    def wait(self, seen: int, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.edition != seen, timeout)
