"""Commands that pause and resume the conductor."""

from conductor.model.kubernetes import syntax
from conductor.model.methods import Command


class Pause(Command, frozen=True):
    """Keep recording commands, but change nothing in Kubernetes or a cloud."""

    routes = ("POST /pause",)
    positional = ("reason",)

    reason: str = ""

    def __post_init__(self) -> None:
        syntax.check_text("the reason", self.reason)


class Resume(Command, frozen=True):
    """End a pause, and carry out what was recorded during it."""

    routes = ("POST /resume",)
