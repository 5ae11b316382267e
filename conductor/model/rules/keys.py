"""Deciding, for each key of one host, which of the rules that claim it gets its way."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from conductor.model.hosts.host import Host, RuleConflict
from conductor.model.kubernetes.entries import Entry, EntryKey, Kind
from conductor.model.kubernetes.nodes import Node
from conductor.model.labels import trust
from conductor.model.labels.trust import expected_labels, expected_value, set_or_drop
from conductor.model.text import quoted


class Claim(NamedTuple):
    """The value that a rule wants for a key."""

    rule: str
    value: str
    overwrite: bool = False


class Keys:
    """One host's keys, as the rules that have been evaluated so far leave them."""

    def __init__(self, host: Host, node: Node | None, need_lock: Collection[str]) -> None:
        self.labels = expected_labels(host, node)
        self.winners: dict[EntryKey, Claim | None] = {}
        self.trusted_rules: set[str] = set()
        self._host, self._node, self._need_lock = host, node, need_lock
        self._claims: dict[EntryKey, list[Claim]] = defaultdict(list)
        self._former = _former_values(host, node)
        self._overridden: set[EntryKey] = set()

    def decide(self, entry_key: EntryKey, *new_claims: Claim) -> None:
        """Choose the winner among a key's claims so far. A host's own entry wins over them all."""
        host = self._host
        if host.own_value(entry_key) is not None:
            self._overridden.add(entry_key)
            return
        self._claims[entry_key] += new_claims
        present, owner = expected_value(host, self._node, entry_key), host.rule_of(entry_key)
        claims = [claim for claim in self._claims[entry_key] if self._may_set(entry_key, claim)]
        # The value that is there wins, and then the rule that owns it, so a disagreement changes nothing.
        claims.sort(key=lambda claim: (claim.value != present, claim.rule != owner, claim.rule))
        agreeing = (claim for claim in claims if claim.value == claims[0].value)
        winner = min(agreeing, key=lambda claim: claim.rule not in self.trusted_rules, default=None)
        theirs = self.without_rules(entry_key)
        if self._is_frozen(entry_key) and (winner.value if winner else theirs) != present:
            winner = Claim(owner, present) if owner and present is not None else None
        self.winners[entry_key] = winner
        if entry_key.kind is Kind.LABEL:
            set_or_drop(self.labels, entry_key.key, winner.value if winner else theirs)

    def untrusted(self, keys: Iterable[str]) -> tuple[str, ...]:
        """Return those of these labels' keys that will not be trusted."""
        return tuple(key for key in keys if not trust.is_trusted(key, self._entry(key), self.trusted_rules))

    def without_rules(self, entry_key: EntryKey) -> str | None:
        """Return the value that a key has if no rule gives it one."""
        if self._host.rule_of(entry_key):
            return self._former.get(str(entry_key))
        return expected_value(self._host, self._node, entry_key)

    def former_values(self) -> dict[str, str]:
        """Return what to remember as `HostRules.former`.

        A value is remembered while the host overrides the rule too, since the rule's comes back after that.
        """
        former: dict[str, str] = {}
        for entry_key in (*self._overridden, *(key for key, winner in self.winners.items() if winner)):
            theirs = None if entry_key in self._overridden else self.without_rules(entry_key)
            if theirs is None and entry_key in self._host.entries:
                theirs = self._former.get(str(entry_key))
            set_or_drop(former, str(entry_key), theirs)
        return dict(sorted(former.items()))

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

    def _entry(self, key: str) -> Entry | None:
        entry_key = EntryKey(Kind.LABEL, key)
        if entry_key not in self.winners:
            return self._host.entries.get(entry_key)
        winner = self.winners[entry_key]
        return Entry(winner.value, 0, rule=winner.rule) if winner else None

    def _conflict(self, entry_key: EntryKey, claim: Claim, winner: Claim | None) -> RuleConflict:
        wish = f"rule {claim.rule} wants {entry_key.describe(claim.value)}"
        if winner and winner in self._claims[entry_key]:
            problem = f"{wish}, but rule {winner.rule} has set {quoted(winner.value)}"
            return RuleConflict(claim.rule, problem, winner.rule)
        if self._may_set(entry_key, claim):
            return RuleConflict(claim.rule, f"{wish}, which may change only while the host is locked")
        found = quoted(self.without_rules(entry_key) or "")
        return RuleConflict(claim.rule, f"{wish}, but someone else has set {found}; --overwrite replaces it")

    def _may_set(self, entry_key: EntryKey, claim: Claim) -> bool:
        """Return whether a claim replaces nobody else's value. Only the Node can tell that of a new key."""
        if self._host.rule_of(entry_key) == claim.rule:
            return True
        is_known = self._node is not None or entry_key in self._host.entries
        return is_known and (claim.overwrite or self.without_rules(entry_key) in (None, claim.value))

    def _is_frozen(self, entry_key: EntryKey) -> bool:
        return entry_key.kind is Kind.LABEL and entry_key.key in self._need_lock


def _former_values(host: Host, node: Node | None) -> dict[str, str]:
    """Return the values that rules have replaced. For a new Node, those are the ones that it registered with.

    A new Node that has our value may have got it from a join configuration, so that tells nothing.
    """
    former = dict(host.rules.former)
    if node and host.rules.is_of_another_node(node.uid):
        for entry_key, entry in host.entries.items():
            if (entry.rule or str(entry_key) in former) and node.value(entry_key) != entry.value:
                set_or_drop(former, str(entry_key), node.value(entry_key))
    return former
