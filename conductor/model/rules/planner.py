"""Deciding which entries the rules give one host. Commands and the reconciler share this plan."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from msgspec import Struct

from conductor.model.hosts.host import Host, HostRules, RuleConflict
from conductor.model.kubernetes.entries import STARTUP_TAINT, EntryKey, Kind
from conductor.model.kubernetes.nodes import Node
from conductor.model.records import replace
from conductor.model.rules.keys import Claim, Keys
from conductor.model.rules.rules import Rule, in_order


class Shift(NamedTuple):
    """A host's starting or ceasing to match a rule, because others have changed its Node's labels."""

    rule: str
    is_gain: bool


class RulePlan(Struct, frozen=True):
    """What must change on a host so that it follows the rules."""

    assign: dict[EntryKey, Claim]
    remove: dict[EntryKey, str | None]  # With each key goes the value that it had before the rules, if any.
    rules: HostRules
    shifts: list[Shift]  # The shifts that go ahead, and count towards a hold.
    # Whether the host has never had a patch, and needs one to lift the start-up taint.
    needs_first_patch: bool = False

    def without_assignments(self, why: str) -> "RulePlan":
        """Return the plan for a host that has no room for the new entries, which become conflicts."""
        names = sorted({claim.rule for claim in self.assign.values()})
        conflicts = (*self.rules.conflicts, *(RuleConflict(name, f"rule {name}: {why}") for name in names))
        record = replace(self.rules, conflicts=conflicts, lifts_startup_taint=False)
        return replace(self, assign={}, rules=record, needs_first_patch=False)


class _Prepared:
    """A rule, with all that need not be worked out again for each host."""

    def __init__(self, rule: Rule, *, leads_to_taints: bool) -> None:
        self.name, self.spec, self.is_paused = rule.name, rule.spec, rule.pause is not None
        self.leads_to_taints = leads_to_taints
        self.selector = rule.spec.parsed_selector
        self.selected_keys = tuple(sorted(self.selector.keys))
        self.values = rule.spec.values()
        self.keys_needing_trust = rule.keys_needing_trust
        # The requirements that an absent label meets, if matching the rule leads to a taint.
        self.negative = [each for each in self.selector.requirements if leads_to_taints and each.is_negative]


class RuleSet:
    """All rules, prepared for evaluation. Raises `Refused` if they feed on each other in a circle."""

    def __init__(self, stored: Mapping[str, Rule]) -> None:
        self.rules: list[_Prepared] = []
        lead_to_taints: set[str] = set()  # The keys of the labels on which a taint may depend.
        for spec in reversed(in_order(rule.spec for rule in stored.values())):
            taints = bool(spec.taints) or not lead_to_taints.isdisjoint(spec.labels)
            lead_to_taints |= spec.parsed_selector.keys if taints else set()
            self.rules.insert(0, _Prepared(stored[spec.name], leads_to_taints=taints))
        self._adopting = [rule for rule in self.rules if rule.spec.adopt and not rule.is_paused]
        self._negative = [each for rule in self.rules for each in rule.negative]

    def adopter(self, node: Node) -> str | None:
        """Return the name of a rule that adopts this Node, or None."""
        return next((rule.name for rule in self._adopting if rule.selector.matches(node.labels)), None)

    def excluding(self, labels: dict[str, str]) -> tuple[str, ...]:
        """Return what `HostRules.excluding` is for a host with these labels."""
        return tuple(sorted({each.key for each in self._negative if not each.matches(labels)}))


class Evaluation:
    """The evaluation of the rules, in order, for one host.

    `must_hold` says whether a shift waits. A person has seen what the rules in `decided` do now, so no new
    hold starts for them. The labels in `need_lock` may not change now. Without a Node nothing starts or stops
    matching, but the host still follows a rule that was changed, deleted or confirmed.
    """

    def __init__(
        self,
        host: Host,
        node: Node | None,
        must_hold: Callable[[Shift], bool],
        decided: Collection[str],
        need_lock: Collection[str],
    ) -> None:
        self.keys = Keys(host, node, need_lock)
        self._host, self._node, self._before = host, node, host.rules
        self._must_hold, self._decided = must_hold, decided
        self._followed: set[str] = set()  # The labels that rules change only because of what others did.
        self._owners = {entry_key: entry.rule for entry_key, entry in host.entries.items() if entry.rule}
        self._matching: list[str] = []
        self._held: list[str] = []
        self._awaited: list[str] = []
        self._lifting: list[str] = []
        self._shifts: list[Shift] = []
        self._untrusted: dict[str, tuple[str, ...]] = {}
        for entry_key in self._owners:
            self.keys.decide(entry_key)

    def plan(self, rule_set: RuleSet) -> RulePlan:
        host, node, keys = self._host, self._node, self.keys
        for rule in rule_set.rules:
            self._add(rule)
        excluding = rule_set.excluding(keys.labels) if node else host.rules.excluding
        conflicts = keys.conflicts()
        # A host that no rule concerns keeps an empty record, whichever Node it has.
        is_concerned = self._matching or self._held or excluding or conflicts
        record = replace(
            self._before,
            matching=tuple(sorted(self._matching)),
            held=tuple(sorted(self._held)),
            awaited=tuple(sorted(self._awaited)),
            conflicts=conflicts,
            lifts_startup_taint=not {conflict.rule for conflict in conflicts}.issuperset(self._lifting),
            trusted=tuple(sorted(keys.trusted_rules)),
            untrusted=self._untrusted,
            former=keys.former_values(),
            excluding=excluding,
            node_uid=(node.uid if node else self._before.node_uid) if is_concerned else None,
        )
        assign = {
            entry_key: winner
            for entry_key, winner in keys.winners.items()
            if winner and (winner.rule, winner.value) != (host.rule_of(entry_key), host.value(entry_key))
        }
        remove = {key: keys.without_rules(key) for key in self._owners if keys.winners[key] is None}
        is_tainted = node is not None and node.value(STARTUP_TAINT) is not None
        needs_first_patch = record.lifts_startup_taint and is_tainted and not host.revision
        return RulePlan(assign, remove, record, self._shifts, needs_first_patch)

    def _add(self, rule: _Prepared) -> None:
        name, before = rule.name, self._before
        applied = name in before.matching
        if rule.is_paused:
            self._held += [name] if name in before.held else []
            if applied:
                self._carry_trust_over(rule, is_trusted=name in before.trusted)
                self._apply(rule, self._given(rule))
            elif rule.leads_to_taints and rule.selector.matches(self.keys.labels):
                self._awaited.append(name)
            return
        # A held rule is one that applies although it does not match, or the other way round.
        matches = rule.selector.matches(self.keys.labels) if self._node else applied != (name in before.held)
        if matches != applied and self._is_held(rule, is_gain=matches):
            if not applied or self._apply_as_before(rule):
                self._held.append(name)
        elif matches and self._node:
            self._apply_if_trusted(rule)
        elif matches and self._apply_as_before(rule):
            self._lifting += [name] if rule.spec.lift_startup_taint and name not in self._untrusted else []

    def _is_held(self, rule: _Prepared, *, is_gain: bool) -> bool:
        """Return whether the host's starting or ceasing to match must wait. Note a shift that does not."""
        if not self._is_suspect(rule, is_gain=is_gain):
            return False
        if self._must_hold(shift := Shift(rule.name, is_gain)):
            return True
        if rule.name not in self._decided:
            self._shifts.append(shift)
            self._followed.update(rule.spec.labels)
        return False

    def _is_suspect(self, rule: _Prepared, *, is_gain: bool) -> bool:
        """Return whether a shift may come from a labeller's fault.

        A label that appears is never suspect, so labels that come back always undo what their loss has
        caused. Nor is a change to a label that we manage, or anything about a Node that has just registered.
        """
        labels, before = self.keys.labels, self._before
        if not (is_gain or rule.name in self._owners.values()):
            return False
        if self._node is None:
            return rule.name in before.held
        if is_gain:
            absent = {each.key for each in rule.negative if each.key not in labels}
            lacks_label = bool(absent)
            is_by_others = any(map(self._is_others, absent.intersection(before.excluding)))
        else:
            failing = [each for each in rule.selector.requirements if not each.matches(labels)]
            lacks_label = not all(each.is_negative for each in failing)
            is_by_others = all(self._is_others(each.key) for each in failing)
        is_due = rule.name in before.held or (is_by_others and rule.name not in self._decided)
        return lacks_label and is_due and not before.is_of_another_node(self._node.uid)

    def _is_others(self, key: str) -> bool:
        return key in self._followed or EntryKey(Kind.LABEL, key) not in self._host.entries

    def _apply_if_trusted(self, rule: _Prepared) -> None:
        name, before = rule.name, self._before
        untrusted = () if rule.spec.trust_nodes else self.keys.untrusted(rule.selected_keys)
        if not untrusted:
            self.keys.trusted_rules.add(name)
        if lacking := tuple(key for key in untrusted if key in rule.keys_needing_trust):
            self._untrusted[name] = lacking
            # What a rule gave before trust was asked of it stays. What it gave on trust goes with the trust.
            if name in before.matching and name not in before.trusted:
                self._apply(rule, self._given_and_wanted(rule))
            return
        self._lifting += [name] if rule.spec.lift_startup_taint else []
        self._apply(rule, rule.values)

    def _apply_as_before(self, rule: _Prepared) -> bool:
        """Apply a rule that is held, or whose Node is missing. Return False if it has lost its trust."""
        untrusted = () if rule.spec.trust_nodes else self.keys.untrusted(rule.selected_keys)
        was_trusted = rule.name in self._before.trusted
        may_give = rule.keys_needing_trust.isdisjoint(untrusted)
        if was_trusted and not may_give:
            return False
        self._carry_trust_over(rule, is_trusted=was_trusted and not untrusted)
        self._apply(rule, rule.values if may_give else self._given_and_wanted(rule))
        return True

    def _carry_trust_over(self, rule: _Prepared, *, is_trusted: bool) -> None:
        if is_trusted:
            self.keys.trusted_rules.add(rule.name)
        elif rule.keys_needing_trust and rule.name in self._before.untrusted:
            self._untrusted[rule.name] = self._before.untrusted[rule.name]

    def _apply(self, rule: _Prepared, values: dict[EntryKey, str]) -> None:
        self._matching.append(rule.name)
        for entry_key, value in values.items():
            self.keys.decide(entry_key, Claim(rule.name, value, rule.spec.overwrite))

    def _given(self, rule: _Prepared) -> dict[EntryKey, str]:
        return {key: self._host.value(key) or "" for key, owner in self._owners.items() if owner == rule.name}

    def _given_and_wanted(self, rule: _Prepared) -> dict[EntryKey, str]:
        return {key: value for key, value in self._given(rule).items() if rule.values.get(key) == value}
