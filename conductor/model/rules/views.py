"""The queries for rules, and the views that answer them."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from conductor.model.meta import PauseRecord
from conductor.model.methods import Page, Query
from conductor.model.rules import rules
from conductor.model.rules.rules import RuleSpec

HOSTS_SHOWN = 100


class RuleStatus(Struct, frozen=True, kw_only=True):
    """How many hosts a rule applies to, and where it needs a person."""

    name: str
    pause: PauseRecord | None = None
    hosts: int = 0
    held: int = 0
    conflicts: int = 0
    # At most HOSTS_SHOWN of each.
    held_hosts: tuple[str, ...] = ()
    conflict_details: tuple[str, ...] = ()


class RuleView(RuleStatus, frozen=True, kw_only=True):
    selector: str | None
    all: bool
    labels: Mapping[str, str]
    taints: Mapping[str, str]  # Each key has the form key:effect.
    annotations: Mapping[str, str]
    adopt: bool
    overwrite: bool
    lift_startup_taint: bool
    trust_nodes: bool = False
    set_by: str
    set_at: datetime

    def spec(self) -> RuleSpec:
        return RuleSpec(**{name: getattr(self, name) for name in RuleSpec.__struct_fields__})


class ListRules(Query, frozen=True):
    """List the rules."""

    routes = ("GET /rules",)
    since = "1.1"
    reply = Page[RuleView]


class GetRule(Query, frozen=True):
    """Show a rule, with the hosts on which it is held or in conflict."""

    routes = ("GET /rules/{rule}",)
    positional = ("rule",)
    since = "1.1"
    reply = RuleView

    rule: str

    def __post_init__(self) -> None:
        rules.check_name(self.rule)
