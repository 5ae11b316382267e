"""The queries for the history, and the views that answer them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from conductor.model.history.events import Event
from conductor.model.kubernetes import syntax
from conductor.model.methods import KeyQuery, Page
from conductor.model.text import counted, listed


class CommandSummary(Struct, frozen=True, kw_only=True):
    """The events of one command. An event that no command caused, such as a repair, is a row of its own."""

    id: int  # The id of the command's first event.
    command_id: str | None
    at: datetime
    actor: str
    summary: str
    hosts: int
    changes: int

    @classmethod
    def of(
        cls, first: Event, actions: Iterable[Iterable[str | None]], hosts: int, changes: int
    ) -> "CommandSummary":
        """Summarize a command. Each of `actions` is an action, kind and key that its events have."""
        subjects = listed([" ".join(filter(None, each)) for each in actions], 3)
        which = first.host if hosts <= 1 and first.host else counted(hosts, "host")
        where = f" on {which}" if hosts or first.host else ""
        assert first.id is not None
        return cls(
            id=first.id,
            command_id=first.command_id,
            at=first.at,
            actor=first.actor,
            summary=first.describe() if changes == 1 else subjects + where,
            hosts=hosts,
            changes=changes,
        )


AwareDatetime = Annotated[datetime, Meta(tz=True)]


class HistoryQuery(KeyQuery, frozen=True, kw_only=True):
    """The filters of the history. An event must match all that are given."""

    since_time: AwareDatetime | None = None
    until_time: AwareDatetime | None = None  # Events at this very time are left out.
    actor: str | None = None
    command_id: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        syntax.check_text("an actor", self.actor or "")
        syntax.check_text("a command's id", self.command_id or "")


class ListHistory(HistoryQuery, frozen=True):
    """List changes, newest first."""

    routes = ("GET /history",)
    fields_since = dict.fromkeys(("since_time", "until_time", "actor", "command_id"), "1.1")
    reply = Page[Event]


class ListHistoryByCommand(HistoryQuery, frozen=True):
    """List changes, newest first, with one row for all that a command changed."""

    routes = ("GET /history/commands",)
    since = "1.1"
    reply = Page[CommandSummary]
