"""Commands that set, delete, confirm, pause and resume rules."""

from msgspec.structs import asdict

from conductor.model.kubernetes import syntax
from conductor.model.methods import Command
from conductor.model.rules import rules
from conductor.model.rules.rules import RuleSpec


class RuleCommand(Command, frozen=True):
    """A command that acts on one rule."""

    positional = ("rule",)
    since = "1.1"
    quick = True

    rule: str

    def __post_init__(self) -> None:
        rules.check_name(self.rule)


class SetRule(RuleCommand, frozen=True, kw_only=True):
    """Add a rule, or replace the one of that name. It holds for every Node that matches, now or later."""

    routes = ("POST /rules",)
    fields_since = {"trust_nodes": "1.2"}

    selector: str | None = None
    all: bool = False
    labels: dict[str, str] = {}
    taints: dict[str, str] = {}  # Each key has the form key:effect.
    annotations: dict[str, str] = {}
    adopt: bool = False
    overwrite: bool = False
    lift_startup_taint: bool = False
    trust_nodes: bool = False

    def __post_init__(self) -> None:
        self.spec()

    def spec(self) -> RuleSpec:
        fields = asdict(self)
        return RuleSpec(name=fields.pop("rule"), **fields)


class DeleteRule(RuleCommand, frozen=True):
    """Delete a rule, and take its entries off the Nodes."""

    routes = ("DELETE /rules/{rule}",)


class ConfirmRule(RuleCommand, frozen=True):
    """Let a rule change the hosts on which it is held."""

    routes = ("POST /rules/{rule}/confirm",)


class PauseRule(RuleCommand, frozen=True):
    """Stop a rule from giving entries, taking them away and adopting Nodes. What it has given stays."""

    routes = ("POST /rules/{rule}/pause",)
    since = "1.2"

    reason: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        syntax.check_text("the reason", self.reason)


class ResumeRule(RuleCommand, frozen=True):
    """Let a paused rule act again, on all that has changed meanwhile."""

    routes = ("POST /rules/{rule}/resume",)
    since = "1.2"
