"""An asyncio loop that never waits, so that long work reads as a sequence and still runs turn by turn."""

import asyncio
import math
import selectors
from collections.abc import Callable


class _NoWaiting(selectors.SelectSelector):
    def __init__(self, on_idle: Callable[[float], None]) -> None:
        super().__init__()
        self._on_idle = on_idle

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0:
            self._on_idle(math.inf if timeout is None else timeout)
        return []


class Loop(asyncio.SelectorEventLoop):
    """It does no I/O, and its time stands still during a turn. So the same messages give the same run."""

    def __init__(self, now: float) -> None:
        super().__init__(_NoWaiting(self._rest))
        self.now = now
        self._idle_for = math.inf

    def time(self) -> float:
        return self.now

    def run_until_idle(self) -> float:
        """Returns the seconds until the next timer."""
        self.run_forever()
        return self._idle_for

    def abandon(self) -> None:
        for task in asyncio.all_tasks(self):
            task.cancel()
        self.run_until_idle()
        self.close()

    def _rest(self, seconds: float) -> None:
        self._idle_for = seconds
        self.stop()
