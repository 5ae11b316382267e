"""Reads the receipts of commands, and waits for commands to be decided and to finish."""

import math
import threading
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from conductor.model.commands.receipts import CommandState, Progress, Reached, Receipt
from conductor.model.errors import NotFound, Unavailable
from conductor.model.reasons import Reason
from conductor.model.text import quoted
from conductor.store.commands import group_commit, journal, progress
from conductor.store.commands.commit_notifier import CommitNotifier
from conductor.store.sql.database import Database

_FIELDS = [name for name in Receipt.__struct_fields__ if name not in ("progress", "reached")]


def read(database: Database, command_id: str) -> Receipt:
    """Return a command's receipt, or raise NotFound."""
    if receipt := read_all(database, [command_id]).get(command_id):
        return receipt
    raise no_such_command(command_id)


def read_all(database: Database, command_ids: Collection[str]) -> dict[str, Receipt]:
    """Return the receipts of those commands that exist, by id."""
    with database.reading() as connection:
        rows = journal.find_all(connection, command_ids)
        applied = [row for row in rows if row.state is CommandState.APPLIED and not row.dry_run]
        reached = {row.id: row.result for row in applied if row.result}
        reached |= progress.towards_each(connection, {row.id: row.goal for row in applied if not row.result})
    return {row.id: _receipt(row, reached.get(row.id)) for row in rows}


def no_such_command(command_id: str) -> NotFound:
    return NotFound(
        f"there is no command {quoted(command_id)}; it was never stored, or is too old",
        Reason.COMMAND_NOT_FOUND,
    )


def _receipt(row: sa.Row[Any], reached: Progress | None) -> Receipt:
    return Receipt(
        **{name: getattr(row, name) for name in _FIELDS},
        progress=reached,
        reached=(Reached.SYNCED if reached.finished else Reached.APPLIED) if reached else None,
    )


# The seconds between two reads of a receipt that no commit has mentioned.
_FIRST_POLL, _USUAL_POLL = 0.004, 0.1
# All waiters share these rates, so that many cost no more than a few. When commits are not reported,
# as behind a transaction pooler, polling is the only signal, and may be faster.
_POLLS_PER_SECOND, _POLLS_PER_SECOND_UNNOTIFIED = 25, 1_000
# The wait before a large command's progress is read again is its unfinished hosts divided by this rate.
_HOSTS_PER_SECOND = 1_000


@dataclass(eq=False)
class _Waiter:
    command_id: str
    end: float  # At this time the waiter gets the receipt as it stands.
    follow_for: float = math.inf  # The command's decision moves `end` to this many seconds later.
    latest_end: float = math.inf
    decided: Receipt | None = None  # The last receipt that showed the decision.
    poll: float = _FIRST_POLL
    answer: Future[Receipt] = field(default_factory=Future)
    topic: str | None = None  # A commit that mentions this topic wakes the waiter. None means any commit.
    next_read: float = -math.inf
    not_before: float = -math.inf

    @property
    def due(self) -> float:
        return min(max(self.next_read, self.not_before), self.end)


class ReceiptWatcher:
    """Lets any number of threads wait for receipts, while one thread reads the database for them all.

    A receipt is read again when a commit mentions its command or its host. A slow poll finds the changes
    that no commit mentions. The reader's thread runs only while someone waits.
    """

    def __init__(self, database: Database, commit_notifier: CommitNotifier) -> None:
        self._database = database
        self._commit_notifier = commit_notifier
        self._waiters: set[_Waiter] = set()
        # The topics of the commits that the reader has not yet handled.
        self._topics: set[str | None] = set()
        self._reader_is_running = False
        self._changed = threading.Condition()
        commit_notifier.subscribe(self._on_commit)

    @property
    def batch_delay(self) -> float:
        """The seconds to leave between two transactions, given how many threads are waiting."""
        return group_commit.batch_delay(len(self._waiters))

    def follow(self, command_id: str, seconds: float) -> Receipt:
        """Return the receipt once the command has finished or stalled, or as it stands after `seconds`."""
        end = time.monotonic() + seconds
        return self._wait(_Waiter(command_id, end, latest_end=end))

    def await_decision(
        self, command_id: str, seconds: float, *, then_follow: float, at_most: float
    ) -> Receipt:
        """Wait `seconds` for the decision, and `then_follow` more for the command to finish or stall.

        The second wait ends no later than `at_most` seconds from now.
        """
        now = time.monotonic()
        waiter = _Waiter(command_id, now + seconds, then_follow, now + at_most)
        try:
            return self._wait(waiter)
        except Unavailable:
            if waiter.decided:
                return waiter.decided  # The command has been applied, and an error would suggest otherwise.
            raise

    def _wait(self, waiter: _Waiter) -> Receipt:
        if self._commit_notifier.live:
            waiter.poll = _USUAL_POLL
        with self._changed:
            if not self._reader_is_running:
                threading.Thread(target=self._run, name="receipts", daemon=True).start()
                self._reader_is_running = True
            self._waiters.add(waiter)
            self._changed.notify()
        return waiter.answer.result()

    def _on_commit(self, topics: Sequence[str]) -> None:
        with self._changed:
            if self._waiters:
                self._topics.update(topics, [None])
                self._changed.notify()

    def _run(self) -> None:
        while due := self._await_due():
            try:
                found = read_all(self._database, {waiter.command_id for waiter in due})
            except Exception as error:  # noqa: BLE001 (each waiter raises it in its own thread)
                for waiter in due:
                    waiter.answer.set_exception(error)
            else:
                for waiter in due:
                    self._answer_or_reschedule(waiter, found.get(waiter.command_id))
            with self._changed:
                self._waiters.difference_update(waiter for waiter in due if waiter.answer.done())
            time.sleep(self.batch_delay)

    def _await_due(self) -> list[_Waiter]:
        """Return the waiters whose receipts must be read now. An empty list ends the reader's thread."""
        with self._changed:
            while self._waiters:
                now = time.monotonic()
                for waiter in self._waiters:
                    if waiter.topic in self._topics:
                        waiter.next_read = now
                self._topics.clear()
                if due := [
                    waiter for waiter in self._waiters if waiter.due <= now or self._commit_notifier.stopping
                ]:
                    return due
                self._changed.wait(min(waiter.due for waiter in self._waiters) - now)
            self._reader_is_running = False
            return []

    def _answer_or_reschedule(self, waiter: _Waiter, receipt: Receipt | None) -> None:
        now = time.monotonic()
        if receipt and is_decided(receipt):
            if waiter.decided is None:
                waiter.end = min(now + waiter.follow_for, waiter.latest_end)
            waiter.decided = receipt
        if receipt is None:
            waiter.answer.set_exception(no_such_command(waiter.command_id))
        elif _is_settled(receipt) or now >= waiter.end:
            waiter.answer.set_result(receipt)
        elif self._commit_notifier.stopping:
            waiter.answer.set_exception(Unavailable("the service is stopping"))
        else:
            hosts_left = receipt.progress.total - receipt.progress.done if receipt.progress else 0
            waiter.topic = _topic(receipt)
            waiter.not_before = now + (hosts_left / _HOSTS_PER_SECOND if hosts_left > 10 else 0)
            rate = _POLLS_PER_SECOND if self._commit_notifier.live else _POLLS_PER_SECOND_UNNOTIFIED
            waiter.next_read = now + max(waiter.poll, len(self._waiters) / rate)
            waiter.poll = min(waiter.poll * 1.3, _USUAL_POLL)


def is_decided(receipt: Receipt) -> bool:
    return receipt.state is not CommandState.PENDING


def _is_settled(receipt: Receipt) -> bool:
    return is_decided(receipt) and (
        not receipt.progress or receipt.progress.finished or receipt.progress.stalled
    )


def _topic(receipt: Receipt) -> str | None:
    if receipt.outcome is None:
        return receipt.id
    return receipt.outcome.hosts[0] if len(receipt.outcome.hosts) == 1 else None
