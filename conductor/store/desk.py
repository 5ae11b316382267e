"""Where commands are handed in and answers collected, over HTTP and RPC alike."""

import time
import uuid
from collections.abc import Callable
from datetime import datetime, timedelta

from msgspec import Struct
from oslo_config import cfg

from conductor import clock
from conductor.model import syntax
from conductor.model.commands.base import Command
from conductor.model.errors import Busy, NotFound, OutcomeUnknown, Refused, Unavailable
from conductor.model.history import Caller
from conductor.model.outcomes import CommandState, Reached, Receipt
from conductor.model.words import quoted
from conductor.store import journal, progress
from conductor.store.database import Database
from conductor.store.journal import Submission
from conductor.store.news import News

_FIRST_POLL, _SLOWEST_POLL = 0.004, 0.1


class Envelope(Struct, frozen=True, kw_only=True):
    """Who sends a command, and on what terms."""

    caller: Caller
    idempotency_key: str | None = None
    dry_run: bool = False
    deadline: datetime | None = None  # can only bring the configured one forward
    may_be_copy: bool = False  # A broker can deliver one message twice, and to two conductors.

    def __post_init__(self) -> None:
        syntax.check_text("the caller's name", self.caller.name)
        syntax.check_text("the request id", self.caller.request_id or "")
        syntax.check_text("the idempotency key", self.idempotency_key or "")


class Desk:
    def __init__(
        self, database: Database, conf: cfg.ConfigOpts, wake: Callable[[str], None], news: News | None = None
    ) -> None:
        """`wake` tells the conductor a command's id. It must not block, and may be lost."""
        self._database = database
        self._conf = conf
        self._wake = wake
        self._news = news or News()

    def execute(self, command: Command, envelope: Envelope, wait: float | None = None) -> Receipt:
        """Have a command applied, then give it `wait` seconds to be synced. Any other end raises."""
        seen = self._news.edition
        submission = self.submit(command, envelope, detached=False)
        left = (submission.deadline - clock.now(self._database.clock)).total_seconds()
        patience = self._conf.api.command_timeout
        try:
            self._news.wait(seen, self._first_poll(), submission.id)
            receipt = self._await(submission.id, min(left, patience), _decided)
            if not _decided(receipt) and left <= patience:
                receipt = self.withdraw(submission.id)
        except (Unavailable, OutcomeUnknown) as error:
            raise _unknown(submission.id, str(error)) from error
        if receipt.state is CommandState.PENDING:
            raise _unknown(submission.id, "it was first sent with a later deadline, and is still pending")
        if receipt.error:
            raise receipt.error.exception()
        if receipt.state is CommandState.WITHDRAWN:
            raise Unavailable("no conductor took the command in time, so it was withdrawn; nothing changed")

        wait = (self._conf.api.sync_wait if command.quick else 0) if wait is None else wait
        try:
            return receipt if _settled(receipt) or not wait else self.follow(submission.id, wait)
        except Unavailable:
            return receipt  # It is applied, and an error would say that it is not.

    def submit(self, command: Command, envelope: Envelope, *, detached: bool = True) -> Submission:
        """Store a command and wake the conductor. A repeated idempotency key gives the first submission."""
        now = clock.now(self._database.clock)
        options = self._conf.api
        latest = now + timedelta(seconds=options.async_deadline if detached else options.command_timeout)
        new = Submission(
            id=str(uuid.uuid4()),
            command=command.name(),
            arguments=journal.encode(command),
            actor=envelope.caller.name,
            request_id=envelope.caller.request_id,
            # A rehearsal must not use up the key of the real thing.
            idempotency_key=None if envelope.dry_run else envelope.idempotency_key,
            dry_run=envelope.dry_run,
            detached=detached,
            created_at=now,
            deadline=min(envelope.deadline or latest, latest),
        )
        try:
            with self._database.writing() as connection:
                stored = journal.append(connection, new)
                limit = self._conf.conductor.max_pending
                if stored is new and journal.count_pending(connection, now) > limit:
                    raise Busy(f"{limit:,} commands are waiting; try again shortly")
        except OutcomeUnknown as error:
            raise _unknown(new.id, str(error)) from error
        except Unavailable as error:
            if envelope.may_be_copy:
                raise OutcomeUnknown(f"{error}; another conductor may have stored the command") from error
            raise
        if (stored.command, stored.arguments) != (new.command, new.arguments):
            raise Refused(f"idempotency key {quoted(new.idempotency_key or '')} was used for another command")
        self._wake(stored.id)
        return stored

    def receipt(self, command_id: str) -> Receipt:
        syntax.check_text("a command's id", command_id)
        with self._database.reading() as connection:
            row = journal.find(connection, command_id)
            if row is None:
                raise NotFound(
                    f"there is no command {quoted(command_id)}; it was never stored, or is too old"
                )
            real = row.state is CommandState.APPLIED and not row.dry_run
            reached = progress.towards(connection, row.goal) if real else None
        return Receipt(
            **{name: value for name, value in row._asdict().items() if name in Receipt.__struct_fields__},
            progress=reached,
            reached=(Reached.SYNCED if reached.finished else Reached.APPLIED) if reached else None,
        )

    def follow(self, command_id: str, wait: float) -> Receipt:
        """The receipt as soon as there is nothing more to wait for, or as it stands after `wait` seconds."""
        return self._await(command_id, wait, _settled)

    def withdraw(self, command_id: str) -> Receipt:
        """Make sure that a command is no longer pending. The receipt says which way it went."""
        with self._database.writing() as connection:
            journal.withdraw(connection, command_id)
        return self.receipt(command_id)

    def _await(self, command_id: str, seconds: float, enough: Callable[[Receipt], bool]) -> Receipt:
        end, poll = time.monotonic() + seconds, self._first_poll()
        while True:
            seen = self._news.edition
            receipt = self.receipt(command_id)
            left = end - time.monotonic()
            if enough(receipt) or left <= 0:
                return receipt
            if receipt.progress and (hosts := receipt.progress.total - receipt.progress.done) > 10:
                time.sleep(min(left, hosts / 1_000))  # Each look at many hosts costs something.
            self._news.wait(seen, min(poll, left), _topic(receipt))
            poll = min(poll * 1.3, _SLOWEST_POLL)

    def _first_poll(self) -> float:
        return _SLOWEST_POLL if self._news.live else _FIRST_POLL


def _topic(receipt: Receipt) -> str | None:
    if receipt.outcome is None:
        return receipt.id
    return receipt.outcome.hosts[0] if len(receipt.outcome.hosts) == 1 else None


def _decided(receipt: Receipt) -> bool:
    return receipt.state is not CommandState.PENDING


def _settled(receipt: Receipt) -> bool:
    return _decided(receipt) and (
        not receipt.progress or receipt.progress.finished or receipt.progress.stalled
    )


def _unknown(command_id: str, why: str) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"the outcome of command {command_id} is unknown: {why}; ask for it by id", command_id
    )
