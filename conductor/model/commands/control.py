"""Commands on the conductor itself."""

from conductor.model import syntax
from conductor.model.commands.base import Command


class Pause(Command, frozen=True):
    """Go on recording commands, but change nothing outside."""

    reason: str = ""

    def __post_init__(self) -> None:
        syntax.check_text("the reason", self.reason)


class Resume(Command, frozen=True):
    """End a pause, and carry out what was recorded during it."""


class RunAudit(Command, frozen=True):
    """Check every host against a fresh list of the Nodes."""

    quick = True
