"""Threads that wait on an outside system so that the conductor's need not. They decide nothing."""

import logging
import queue
import threading
from typing import Protocol, TypeVar

from conductor.engine.inbox import Inbox
from conductor.engine.outbox import Call, Reply
from conductor.model.requests import Failure, Request

LOG = logging.getLogger(__name__)
T = TypeVar("T")


class Performer(Protocol):
    def perform(self, request: Request[T]) -> T: ...


class Workers:
    """They are daemons, since a request that hangs must not hold up the end of the process."""

    def __init__(self, name: str, performer: Performer, size: int, inbox: Inbox) -> None:
        self._performer = performer
        self._size = size
        self._inbox = inbox
        self._calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        for number in range(size):
            threading.Thread(target=self._work, name=f"{name}-{number}", daemon=True).start()

    def submit(self, call: Call) -> None:
        self._calls.put(call)

    def dismiss(self) -> None:
        for _ in range(self._size):
            self._calls.put(None)

    def _work(self) -> None:
        while (call := self._calls.get()) and not self._inbox.closed.is_set():
            self._inbox.put(Reply(call, self._perform(call)))

    def _perform(self, call: Call) -> object:
        try:
            return self._performer.perform(call.request)
        except Failure as failure:
            return failure
        except Exception:
            LOG.exception("%s hit an internal error", type(call.request).__name__)
            return Failure("internal error; see the conductor's log")
