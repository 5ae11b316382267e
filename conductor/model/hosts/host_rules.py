"""What a host records about the rules that concern it."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct


class RuleConflict(Struct, frozen=True, omit_defaults=True):
    """Why a rule cannot have its way on a host."""

    rule: str
    problem: str
    other_rule: str | None = None  # The rule whose value the host has instead.


class HostRules(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The result of the last evaluation of the rules for one host."""

    matching: tuple[str, ...] = ()  # The rules that apply to the host.
    # The rules whose change waits for a person. One in `matching` keeps its entries; any other gives none.
    held: tuple[str, ...] = ()
    awaited: tuple[str, ...] = ()  # The paused rules that would taint the host. Its start-up taint waits.
    conflicts: tuple[RuleConflict, ...] = ()
    lifts_startup_taint: bool = False
    adopted_by: str | None = None  # The rule that made the host. It may have been deleted since.
    forget_at: datetime | None = None  # The host is forgotten at this time, unless its Node comes back.
    trusted: tuple[str, ...] = ()  # The rules that match on trusted labels alone, or that trust the Nodes.
    # The rules that give nothing more here, each with the keys of the untrusted labels that it would rely on.
    untrusted: Mapping[str, tuple[str, ...]] = {}
    former: Mapping[
        str, str
    ] = {}  # The Node's values from before a rule set them, by keys such as "label rack".
    excluding: tuple[str, ...] = ()  # The keys of the labels without which a rule could taint the host.
    node_uid: str | None = None  # The Node that was evaluated.

    def is_of_another_node(self, uid: str) -> bool:
        return self.node_uid not in (None, uid)


NO_RULES = HostRules()
