"""The conductor's queue of messages, and the I/O threads whose replies go onto it."""

import contextlib
import logging
import queue
import threading
import time
from typing import Protocol, TypeVar

from conductor.engine.engine import Message, Wake
from conductor.engine.runtime.outbox import Call, Reply
from conductor.model.requests import Failure, Request

_SIZE = 5_000
_PER_TURN = 500
_LINGER = 0.1


class Inbox:
    """A bounded queue of messages. A watch or a worker that gets ahead of the conductor blocks."""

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
        """Signal that the journal has a new command. This never blocks, and repeated calls are merged."""
        if not self._woken:
            self._woken = True
            with contextlib.suppress(queue.Full):
                self._queue.put_nowait(None)

    def take(self, timeout: float, replies: int = 0) -> list[Message]:
        """Wait up to `timeout` seconds for a message, and return a batch of messages for one turn.

        Each turn costs a commit, so this waits a moment longer to collect up to `replies` replies, unless a
        command is waiting.
        """
        taken = []
        with contextlib.suppress(queue.Empty):
            taken.append(self._queue.get(timeout=timeout))
            end = time.monotonic() + min(timeout, _LINGER)
            while len(taken) < _PER_TURN:
                replies -= isinstance(taken[-1], Reply)
                linger = end - time.monotonic() if replies > 0 and not self._woken else 0
                taken.append(self._queue.get(timeout=max(0, linger)))
        if self._woken:
            self._woken = False
            taken.append(Wake())
        return [message for message in taken if message is not None]


LOG = logging.getLogger(__name__)
T = TypeVar("T")

_Calls = queue.SimpleQueue[Call | None]


class Performer(Protocol):
    def perform(self, request: Request[T]) -> T: ...


class Workers:
    """A pool of I/O threads. They are daemon threads, so that a hung request cannot block exit."""

    def __init__(self, name: str, performer: Performer, size: int, inbox: Inbox, bulk_size: int = 0) -> None:
        """Start the threads. At most `size` requests are in flight, of which `bulk_size` may be bulk."""
        self._performer = performer
        self._inbox = inbox
        self._in_flight = threading.Semaphore(size)
        self._calls, self._bulk_calls = _Calls(), _Calls()
        self._thread_queues = [self._calls] * size + [self._bulk_calls] * bulk_size
        for number, calls in enumerate(self._thread_queues):
            threading.Thread(target=self._work, args=(calls,), name=f"{name}-{number}", daemon=True).start()

    def submit(self, call: Call) -> None:
        (self._bulk_calls if call.bulk else self._calls).put(call)

    def dismiss(self) -> None:
        """Tell every thread to exit once it has taken the calls that are already queued."""
        for calls in self._thread_queues:
            calls.put(None)

    def _work(self, calls: _Calls) -> None:
        while call := calls.get():
            with self._in_flight:
                if self._inbox.closed.is_set():
                    return
                result = _perform(self._performer, call)
            self._inbox.put(Reply(call, result))


class ThreadPerCall:
    """Runs each call in a thread of its own, so that servers which hang cannot use up a pool."""

    def __init__(self, name: str, performer: Performer, inbox: Inbox) -> None:
        self._name = name
        self._performer = performer
        self._inbox = inbox

    def submit(self, call: Call) -> None:
        threading.Thread(target=self._work, args=(call,), name=f"{self._name}-{call.id}", daemon=True).start()

    def dismiss(self) -> None:
        """Do nothing, since each thread ends with its call."""

    def _work(self, call: Call) -> None:
        if not self._inbox.closed.is_set():
            self._inbox.put(Reply(call, _perform(self._performer, call)))


def _perform(performer: Performer, call: Call) -> object:
    if call.is_cancelled():
        return Failure("taken back")
    try:
        return performer.perform(call.request)
    except Failure as failure:
        return failure
    except Exception:
        LOG.exception("%s hit an internal error", type(call.request).__name__)
        return Failure("internal error; see the conductor's log")
