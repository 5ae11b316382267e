"""Staging the rules of an inventory file, and adding what they do to its diff."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from conductor.engine.runtime.change import Change
from conductor.model.history.actions import Action
from conductor.model.inventory.diffs import Difference, HostDiff, ObjectDiff
from conductor.model.inventory.files import HostChange
from conductor.model.kubernetes.entries import Kind
from conductor.model.records import replace
from conductor.model.rules.rules import Rule
from conductor.model.text import listed


def with_effects(change: Change, diffs: Mapping[str, HostDiff]) -> list[HostDiff]:
    """Return the hosts' diffs, which are given by each host's own name, with all that rules have staged."""
    effects: dict[str, list[Difference]] = defaultdict(list)
    for event in change.events:
        if event.action == Action.RELEASE and event.old == event.new:
            continue  # The Node had that value before the rule, and keeps it.
        if event.rule and event.host and event.kind and event.key and event.action != Action.OVERRIDE:
            overwrites = event.old_unmanaged and event.old != event.new
            old = None if event.old_unmanaged and not overwrites else event.old
            effects[event.host].append(
                Difference(event.kind, event.key, old, event.new, unmanaged=overwrites, rule=event.rule)
            )
    new_hosts = {host.name for host in change.hosts.values() if host.id not in change.inventory.hosts}
    merged = dict(diffs)
    for name in sorted(effects.keys() | new_hosts - diffs.keys()):
        own = diffs.get(name) or HostDiff(name, name in new_hosts, ())
        # A pruned key does not lose its value if a rule gives it one.
        given = {(each.kind, each.key) for each in effects[name]}
        entries = (
            replace(each, former=None) if (each.kind, each.key) in given else each for each in own.entries
        )
        merged[name] = replace(own, entries=(*entries, *effects[name]))
    return list(merged.values())


def followers(change: Change, planned: Sequence[HostChange], diffs: Sequence[ObjectDiff]) -> Iterator[str]:
    """Yield a note if the hosts' changes concern rules that stay as they are. These act only afterwards."""
    changed_rules = {each.name for each in diffs}
    specs = [
        rule.spec
        for name, rule in change.objects(Rule).items()
        if name not in changed_rules and not rule.pause
    ]
    if not specs:
        return
    removed = {entry_key for plan in planned for entry_key in plan.remove}
    assigned = {entry_key for plan in planned for entry_key in plan.assign}
    labels = {entry_key.key for entry_key in removed | assigned if entry_key.kind is Kind.LABEL}
    if names := [
        f"rule {spec.name}"
        for spec in specs
        if not (labels.isdisjoint(spec.parsed_selector.keys) and removed.isdisjoint(spec.values()))
    ]:
        yield f"this changes keys that matter to {listed(names)}, so more entries may come or go afterwards"
