"""The command that reverses another."""

from conductor.model.commands.base import Command
from conductor.model.errors import Invalid
from conductor.model.kubernetes import syntax


class Undo(Command, frozen=True, kw_only=True):
    """Reverse what one command did to labels, taints and annotations, or bring back forgotten hosts."""

    routes = ("POST /history/undo",)
    positional = ("command_id",)
    since = "1.1"
    quick = True

    command_id: str | None = None
    last: bool = False  # If true, the command is the caller's own last one, even if it cannot be undone.
    skip_changed: bool = False  # If true, what has changed again since is left as it is, and not refused.

    def __post_init__(self) -> None:
        if (self.command_id is not None) == self.last:
            raise Invalid("give either a command's id or last")
        syntax.check_text("a command's id", self.command_id or "")
