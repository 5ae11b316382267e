"""Waiting for an applied command to take effect, and showing how far it has got."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from conductor.cli import terminal
from conductor.cli.ctl.client import Client
from conductor.model.commands.receipts import Progress, Receipt
from conductor.model.errors import ConductorError, Unavailable
from conductor.model.records import replace

_POLL_INTERVAL = 0.5  # The progress is fetched this often, in seconds.
_MAX_OUTAGE = 30  # The API may be unreachable for this many seconds, as it is during a restart.


class ProgressWatcher:
    """Polls an applied command until it finishes, and shows its progress.

    With a `timeout`, it waits for that long even if the command stalls. Without one, it stops when the
    command stalls, or has made no progress for `max_wait` seconds.
    """

    def __init__(self, client: Client, timeout: float | None, max_wait: float) -> None:
        self._client = client
        self._has_timeout = timeout is not None
        self._wait_seconds = max_wait if timeout is None else timeout
        self._deadline = time.monotonic() + self._wait_seconds

    def next_wait(self) -> float:
        """Return how many seconds the next request may wait for progress."""
        return round(max(0, min(_POLL_INTERVAL, self._deadline - time.monotonic())), 3)

    def follow(self, receipt: Receipt) -> Receipt:
        """Wait for the command, and return its latest receipt.

        The command is applied already, so an API error is reported as a reason for waiting, and not raised.
        """
        if not (progress := self._pending_progress(receipt)):
            return receipt
        last_response = time.monotonic()
        with _display() as show, contextlib.suppress(KeyboardInterrupt):
            while progress:
                show(progress)
                next_poll = time.monotonic() + self.next_wait()
                try:
                    receipt = self._client.receipt(receipt.id, self.next_wait())
                    last_response = time.monotonic()
                except ConductorError as error:
                    is_transient = isinstance(error, Unavailable) or error.status == 429
                    receipt = replace(receipt, progress=replace(progress, waiting_for=(str(error),)))
                    if not is_transient or (
                        not self._has_timeout and time.monotonic() - last_response > _MAX_OUTAGE
                    ):
                        break
                if not self._has_timeout and receipt.progress != progress:
                    self._deadline = time.monotonic() + self._wait_seconds
                if progress := self._pending_progress(receipt):
                    # The API answers at once for a stalled command, so sleep for the rest of the interval.
                    time.sleep(max(0, next_poll - time.monotonic()))
        return receipt

    def _pending_progress(self, receipt: Receipt) -> Progress | None:
        """Return the command's progress, or None if it is time to stop waiting."""
        progress = receipt.progress
        if progress is None or progress.finished or progress.failed or time.monotonic() >= self._deadline:
            return None
        return progress if self._has_timeout or not progress.stalled else None


def _display() -> contextlib.AbstractContextManager[Callable[[Progress], None]]:
    if sys.stderr.isatty():
        from conductor.cli.ctl.live import live_display

        return live_display()
    return _plain_lines()


@contextlib.contextmanager
def _plain_lines() -> Iterator[Callable[[Progress], None]]:
    """Yield a function that prints progress for a log file: each line once, when it first appears."""
    shown: list[str] = []

    def show(progress: Progress) -> None:
        count = [f"{progress.done:,} of {progress.total:,} done"] if progress.total > 1 else []
        lines = [*count, *(f"waiting: {why}" for why in progress.waiting_for)]
        terminal.remark(*(line for line in lines if line not in shown))
        shown[:] = lines

    yield show
