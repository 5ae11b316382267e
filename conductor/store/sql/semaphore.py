"""A semaphore that serves its waiters in order of arrival."""

import threading
from collections import deque
from collections.abc import Callable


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
