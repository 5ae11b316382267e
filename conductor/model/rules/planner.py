"""Deciding which entries the rules give one host. Commands and the reconciler share this plan."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from conductor.model.hosts.host import Host
from conductor.model.kubernetes.nodes import Node
from conductor.model.labels.entries import STARTUP_TAINT, EntryKey, Kind
from conductor.model.rules import rules
from conductor.model.rules.host_rules import HostRules, RuleConflict
from conductor.model.rules.rules import Rule
from conductor.model.text import quoted


class Claim(NamedTuple):
    """The value that a rule wants for a key."""

    rule: str
    value: str
    overwrite: bool = False


class RulePlan(Struct, frozen=True):
    """What must change on a host so that it follows the rules."""

    assign: dict[EntryKey, Claim]
    remove: list[EntryKey]
    rules: HostRules
    stripped: list[str]  # These rules lose their entries here because they have stopped matching.
    # If true, the host has never had a patch, and needs one to lift the start-up taint.
    needs_first_patch: bool = False

    def without_assignments(self, why: str) -> "RulePlan":
        """Return the plan for a host that has no room for the new entries, which become conflicts."""
        names = sorted({claim.rule for claim in self.assign.values()})
        conflicts = (*self.rules.conflicts, *(RuleConflict(name, f"rule {name}: {why}") for name in names))
        record = replace(self.rules, conflicts=conflicts, lifts_startup_taint=False)
        return replace(self, assign={}, rules=record, needs_first_patch=False)


class RuleSet:
    """All rules, prepared for evaluation. Raises `Refused` if they feed on each other in a circle."""

    def __init__(self, stored: Collection[Rule]) -> None:
        specs = [rule.spec for rule in stored]
        self._paused = {rule.name for rule in stored if rule.pause}
        self._rules = [
            (spec.name, spec.parsed_selector, spec.values(), spec) for spec in rules.in_order(specs)
        ]
        self._adopting = [
            (name, selector)
            for name, selector, _, spec in self._rules
            if spec.adopt and name not in self._paused
        ]

    def adopter(self, node: Node) -> str | None:
        """Return the name of a rule that adopts this Node, or None."""
        return next((name for name, selector in self._adopting if selector.matches(node.labels)), None)

    def plan(
        self,
        host: Host,
        node: Node | None,
        *,
        must_hold: Callable[[str], bool],
        need_lock: Collection[str] = (),
    ) -> RulePlan:
        """Return what the rules ask of a host.

        `must_hold` says whether a rule that has stopped matching keeps its entries. The labels in `need_lock`
        may not change now. Without a Node nothing starts or stops matching, but the host still follows a
        rule that was changed, deleted or confirmed.
        """
        owners = {entry.rule for entry in host.entries.values()}
        owned = [entry_key for entry_key, entry in host.entries.items() if entry.rule]
        keys = _Keys(host, node, need_lock)
        for entry_key in owned:
            keys.decide(entry_key)

        matching, held, stripped, lifting = [], [], [], []
        for name, selector, values, spec in self._rules:
            if name in self._paused:
                matching += [name] if name in host.rules.matching else []
                held += [name] if name in host.rules.held else []
                for entry_key in owned:
                    if host.rule_of(entry_key) == name:
                        keys.decide(entry_key, Claim(name, host.value(entry_key) or ""))
                continue
            if node is None:
                matches = name in host.rules.matching and name not in host.rules.held
            else:
                matches = selector.matches(keys.labels)
            if matches:
                lifting += [name] if spec.lift_startup_taint else []
            elif name not in owners or name not in host.rules.matching:
                continue
            elif must_hold(name):
                held.append(name)
            else:
                stripped.append(name)
                continue
            matching.append(name)
            for entry_key, value in values.items():
                keys.decide(entry_key, Claim(name, value, spec.overwrite))

        conflicts = keys.conflicts()
        record = replace(
            host.rules,
            matching=tuple(sorted(matching)),
            held=tuple(sorted(held)),
            conflicts=conflicts,
            lifts_startup_taint=not {conflict.rule for conflict in conflicts}.issuperset(lifting),
        )
        assign = {
            entry_key: winner
            for entry_key, winner in keys.winners.items()
            if winner and (winner.rule, winner.value) != (host.rule_of(entry_key), host.value(entry_key))
        }
        remove = [entry_key for entry_key in owned if keys.winners[entry_key] is None]
        is_tainted = node is not None and node.value(STARTUP_TAINT) is not None
        needs_first_patch = record.lifts_startup_taint and is_tainted and not host.revision
        return RulePlan(assign, remove, record, stripped, needs_first_patch)


def expected_labels(host: Host, node: Node | None) -> dict[str, str]:
    """Return the labels that a Node will have once it is synced.

    Rules select on these. So a chain of rules arrives in one patch, and drift does not unmatch a rule.
    """
    labels = dict(node.labels) if node else {}
    for entry_key, entry in host.entries.items():
        if entry_key.kind is Kind.LABEL:
            _set_or_drop(labels, entry_key.key, entry.on_node)
    return labels


def present_value(host: Host, node: Node | None, entry_key: EntryKey) -> str | None:
    """Return the value that a key will have once the Node is synced, whoever set it."""
    if entry := host.entries.get(entry_key):
        return entry.on_node
    return node.value(entry_key) if node else None


class _Keys:
    """Decides, for each key of one host, which of the rules that claim it gets its way."""

    def __init__(self, host: Host, node: Node | None, need_lock: Collection[str]) -> None:
        self.labels = expected_labels(host, node)
        self.winners: dict[EntryKey, Claim | None] = {}
        self._host, self._node, self._need_lock = host, node, need_lock
        self._claims: dict[EntryKey, list[Claim]] = defaultdict(list)

    def decide(self, entry_key: EntryKey, *new_claims: Claim) -> None:
        """Choose the winner among a key's claims so far. A host's own entry wins over them all."""
        host = self._host
        if host.own_value(entry_key) is not None:
            return
        self._claims[entry_key] += new_claims
        present, owner = self._present_value(entry_key), host.rule_of(entry_key)
        # The value that is there wins, and then the rule that owns it, so a disagreement changes nothing.
        winner = min(
            (claim for claim in self._claims[entry_key] if self._may_set(entry_key, claim)),
            key=lambda claim: (claim.value != present, claim.rule != owner, claim.rule),
            default=None,
        )
        if self._is_frozen(entry_key) and (winner and winner.value) != present:
            winner = Claim(owner, present) if owner and present is not None else None
        self.winners[entry_key] = winner
        if entry_key.kind is Kind.LABEL:
            unmanaged = None if owner else present
            _set_or_drop(self.labels, entry_key.key, winner.value if winner else unmanaged)

    def conflicts(self) -> tuple[RuleConflict, ...]:
        """Return a conflict for each rule that does not get its way on a key."""
        found = []
        for entry_key, winner in sorted(self.winners.items()):
            claims = self._claims[entry_key]
            if winner and not claims:
                found.append(RuleConflict(winner.rule, f"{entry_key} can be removed only while it is locked"))
            if winner or self._node:  # A new key that only waits for the Node is no conflict.
                losers = [claim for claim in claims if winner is None or claim.value != winner.value]
                found += [self._conflict(entry_key, claim, winner) for claim in losers]
        return tuple(found)

    def _conflict(self, entry_key: EntryKey, claim: Claim, winner: Claim | None) -> RuleConflict:
        wish = f"rule {claim.rule} wants {entry_key.describe(claim.value)}"
        if winner and winner in self._claims[entry_key]:
            problem = f"{wish}, but rule {winner.rule} has set {quoted(winner.value)}"
            return RuleConflict(claim.rule, problem, winner.rule)
        if self._may_set(entry_key, claim):
            return RuleConflict(claim.rule, f"{wish}, which may change only while the host is locked")
        found = quoted(self._present_value(entry_key) or "")
        return RuleConflict(claim.rule, f"{wish}, but someone else has set {found}; --overwrite replaces it")

    def _present_value(self, entry_key: EntryKey) -> str | None:
        return present_value(self._host, self._node, entry_key)

    def _may_set(self, entry_key: EntryKey, claim: Claim) -> bool:
        """Return whether a claim replaces nobody else's value. Only the Node can tell that of a new key."""
        if self._host.rule_of(entry_key):
            return True
        is_known = self._node is not None or entry_key in self._host.entries
        return is_known and (claim.overwrite or self._present_value(entry_key) in (None, claim.value))

    def _is_frozen(self, entry_key: EntryKey) -> bool:
        return entry_key.kind is Kind.LABEL and entry_key.key in self._need_lock


def _set_or_drop(labels: dict[str, str], key: str, value: str | None) -> None:
    if value is None:
        labels.pop(key, None)
    else:
        labels[key] = value
