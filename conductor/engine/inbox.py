"""The one queue. It is bounded: a watch or a worker that gets ahead of the conductor waits."""

import contextlib
import queue
import threading

from conductor.engine.engine import Message, Wake

_SIZE = 5_000
_PER_TURN = 500


class Inbox:
    def __init__(self) -> None:
        self.closed = threading.Event()
        self._queue: queue.Queue[Message | None] = queue.Queue(_SIZE)
        self._woken = False

    def __len__(self) -> int:
        return self._queue.qsize()

    def put(self, message: Message) -> None:
        while not self.closed.is_set():
            with contextlib.suppress(queue.Full):
                self._queue.put(message, timeout=1)
                return

    def wake(self) -> None:
        """Never blocks, and any number of wake-ups take one place."""
        if not self._woken:
            self._woken = True
            with contextlib.suppress(queue.Full):
                self._queue.put_nowait(None)

    def take(self, timeout: float) -> list[Message]:
        taken = []
        with contextlib.suppress(queue.Empty):
            taken.append(self._queue.get(timeout=timeout))
            while len(taken) < _PER_TURN:
                taken.append(self._queue.get_nowait())
        if self._woken:
            self._woken = False
            taken.append(Wake())
        return [message for message in taken if message is not None]
