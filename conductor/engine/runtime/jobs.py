"""Jobs, which are coroutines for work that takes more than one turn."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

from conductor.engine.runtime import isolation
from conductor.engine.runtime.context import Context
from conductor.model.conditions.condition import Condition
from conductor.model.requests import Failure

LOG = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)

_MIN_BACKOFF, _MAX_BACKOFF, _MAX_RETRY_AFTER = 0.25, 30.0, 300.0


class Jobs(Generic[K]):
    """Runs at most one job for each key, and retries each failed job with its own exponential back-off."""

    def __init__(self, context: Context, reconcile: Callable[[K], None]) -> None:
        """`reconcile` is called with the key of each job that fails or ends, to decide what comes next."""
        self._context = context
        self._reconcile = reconcile
        self._running: dict[K, tuple[object, asyncio.Task[None]]] = {}
        self._failures: dict[K, Condition] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._running

    def run(self, key: K, title: str, work: Callable[[], Awaitable[None]], intent: object = None) -> bool:
        """Start a job that retries `work` until it succeeds, and return whether one was started.

        A job that is running for this key continues if it has the same `intent`, and is replaced otherwise.
        """
        if key in self._running and self._running[key][0] == intent:
            return False
        self.cancel(key)
        self._running[key] = (intent, self._context.loop.create_task(self._keep_trying(key, title, work)))
        return True

    def cancel(self, key: K) -> None:
        self._failures.pop(key, None)
        if key in self._running:
            self._running.pop(key)[1].cancel()

    def failure(self, key: K) -> Condition | None:
        """Return the last error of the key's job, or None if it is not failing."""
        return self._failures.get(key)

    def recovered(self, key: K) -> None:
        """Clear a job's error. A long job calls this once it is past the step that failed."""
        if self._failures.pop(key, None):
            self._reconcile(key)

    async def _keep_trying(self, key: K, title: str, work: Callable[[], Awaitable[None]]) -> None:
        backoff = _MIN_BACKOFF
        while True:
            try:
                await work()
                break
            except Failure as failure:
                why, at_least = failure.condition, min(failure.retry_after, _MAX_RETRY_AFTER)
            except Exception as error:  # A fault in one job must not stop the others.
                LOG.exception("%s hit an internal error", title)
                why, at_least = isolation.describe(error), _MAX_BACKOFF
            if key not in self._failures:
                LOG.warning("%s failed, and will be tried again: %s", title, why)
                backoff = _MIN_BACKOFF
            self._failures[key] = why
            self._reconcile(key)
            await asyncio.sleep(at_least + backoff * self._context.random.uniform(0.5, 1))
            backoff = min(backoff * 2, _MAX_BACKOFF)
        self._failures.pop(key, None)
        del self._running[key]
        self._reconcile(key)
