"""Staging rules, and what they do to hosts, on a `Change`."""

from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from conductor.engine.hosts.adoption import host_of
from conductor.engine.labels.handlers import check_entry_count, check_size, keys_needing_lock, set_caution
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.context import Context
from conductor.model import limits
from conductor.model.errors import Refused
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.labels.entries import Entry, Kind
from conductor.model.lifecycle.states import BEING_REMOVED
from conductor.model.reasons import Reason
from conductor.model.rules import planner, rules
from conductor.model.rules.planner import RulePlan, RuleSet
from conductor.model.rules.rules import Rule, RuleSpec
from conductor.model.text import counted, listed

_CONFLICTS_SHOWN = 5


def stage_rules(
    change: Change,
    *,
    put: Collection[RuleSpec] = (),
    delete: Collection[str] = (),
    confirm: Collection[str] = (),
    resume: Collection[str] = (),
) -> list[Host]:
    """Stage setting, deleting, confirming and resuming rules, with all that this does to hosts.

    It sees the hosts that the change has staged already, and sets the change's notes and caution. Return the
    hosts that these rules concern and that can be synced now, for `change.await_sync`.
    """
    nodes = change.nodes()
    _stage_objects(change, put, delete, confirm, resume)
    staged = change.objects(Rule)
    rule_set = RuleSet(staged.values())
    change.notes += [
        f"rule {spec.name} stays paused until 'rule resume {spec.name}'"
        for spec in put
        if staged[spec.name].pause
    ]
    put = [*(spec for spec in put if not staged[spec.name].pause), *(staged[name].spec for name in resume)]
    _adopt_matching_nodes(change, put)

    names = {*(spec.name for spec in put), *delete, *confirm}
    concerned = list(_concerned_hosts(change, put, names))
    check_entry_count(change, len(concerned), max((len(spec.values()) for spec in put), default=1))
    hosts = []
    for host in concerned:
        # A person sees a preview of what this change unmatches, so only what was unmatched before is held.
        held = _unmatched_before(change, host.id).difference(confirm, set(resume) - set(host.rules.held))
        plan = plan_host(change.context, rule_set, host, held.__contains__)
        hosts.append(stage_plan(change, host, plan))
    change.notes += _warnings(put, hosts)
    set_caution(change)
    return [host for host in hosts if host.node_name in nodes and not host.conflict]


def plan_host(context: Context, rule_set: RuleSet, host: Host, must_hold: Callable[[str], bool]) -> RulePlan:
    """Return what the rules ask of a host. The Node of a host in conflict is not ours, so it is not read."""
    node = None if host.conflict else context.node_of(host)
    return rule_set.plan(host, node, must_hold=must_hold, need_lock=keys_needing_lock(context, host))


def stage_plan(change: Change, host: Host, plan: RulePlan) -> Host:
    """Stage a host's plan with its history, and return the host. Raise `Invalid` if it would be too large."""
    node, revision = change.context.node_of(host), change.meta.revision
    entries = {}
    for entry_key in plan.remove:
        change.log(Action.REMOVE, host, entry_key, old=host.value(entry_key), rule=host.rule_of(entry_key))
        entries[entry_key] = Entry(None, revision)
    for entry_key, claim in plan.assign.items():
        old = planner.present_value(host, node, entry_key)
        theirs = old is not None and host.value(entry_key) is None
        change.log(
            Action.ASSIGN, host, entry_key, old=old, new=claim.value, old_unmanaged=theirs, rule=claim.rule
        )
        entries[entry_key] = Entry(claim.value, revision, rule=claim.rule)
    for name in sorted({*plan.rules.held} - {*host.rules.held}):
        change.log(Action.RULE_HOLD, host, note="it no longer matches, but its entries stay", rule=name)
    for conflict in plan.rules.conflicts:
        if conflict not in host.rules.conflicts:
            change.log(Action.RULE_CONFLICT, host, note=conflict.problem)

    if entries:
        annotated = any(entry_key.kind is Kind.ANNOTATION for entry_key in plan.assign)
        host = change.revise(host, entries={**host.entries, **entries}, rules=plan.rules)
        return check_size(host, node if annotated else None) if plan.assign else host
    if plan.needs_first_patch:
        return change.renew(host, rules=plan.rules)  # The Node of a host without a revision is never patched.
    return host if plan.rules == host.rules else change.put(host, rules=plan.rules)


def _stage_objects(
    change: Change,
    put: Collection[RuleSpec],
    delete: Collection[str],
    confirm: Collection[str],
    resume: Collection[str],
) -> None:
    stored = change.objects(Rule)
    for name in (*delete, *confirm):
        if name not in stored:
            raise rules.no_such_rule(name)
    for name in delete:
        change.delete_object(Rule, name)
        change.log(Action.DELETE_RULE, old=stored[name].spec.describe(), note=name)
    for name in resume:
        change.put_object(replace(stored[name], pause=None))
        change.log(Action.RULE_RESUME, note=name)
    for name in confirm:
        change.put_object(replace(stored[name], stripped={}))
        change.log(Action.CONFIRM_RULE, note=name)
    for spec in put:
        old = stored.get(spec.name)
        if old is None or old.spec != spec:
            new = Rule(name=spec.name, spec=spec, set_by=change.caller.name, set_at=change.now)
            change.put_object(replace(new, pause=old.pause, stripped=old.stripped) if old else new)
            before = old.spec.describe() if old else None
            change.log(Action.SET_RULE, old=before, new=spec.describe(), note=spec.name)
    if len(change.objects(Rule)) > limits.RULES:
        raise Refused(
            f"there can be at most {limits.RULES} rules; delete or merge some", Reason.LIMIT_REACHED
        )


def _adopt_matching_nodes(change: Change, specs: Collection[RuleSpec]) -> None:
    """Adopt the Nodes of the rules that say so, and note those that the other rules match in vain."""
    taken = {host.node_name for host in _hosts(change)}
    unadopted = {name: node for name, node in sorted(change.nodes().items()) if name not in taken}
    for spec in sorted(specs, key=lambda spec: not spec.adopt):
        matching = [name for name, node in unadopted.items() if spec.parsed_selector.matches(node.labels)]
        if matching and not spec.adopt:
            change.notes.append(
                f"rule {spec.name} also matches {counted(len(matching), 'Node')} that only --adopt would "
                f"reach: {listed(matching)}"
            )
        for name in matching if spec.adopt else ():
            try:
                host_of(change, unadopted.pop(name), spec.name)
            except Refused as refusal:
                change.notes.append(f"skipped Node {name}: {refusal}")


def _unmatched_before(change: Change, host_id: int) -> set[str]:
    """Return the rules that apply to a host, but that its Node had stopped matching before this change."""
    host, stored = change.inventory.hosts.get(host_id), change.inventory.objects.of(Rule)
    if host is None or (node := change.context.node_of(host)) is None or host.conflict:
        return set(host.rules.held if host else ())
    labels = planner.expected_labels(host, node)
    applied = (stored[name] for name in host.rules.matching if name in stored)
    return {rule.name for rule in applied if not rule.spec.parsed_selector.matches(labels)}


def _hosts(change: Change) -> list[Host]:
    return list({**change.inventory.hosts, **change.hosts}.values())


def _concerned_hosts(change: Change, specs: Collection[RuleSpec], names: set[str]) -> Iterator[Host]:
    """Yield the hosts that the named rules have matched so far, or that the new rules match."""
    selectors = [spec.parsed_selector for spec in specs]
    for host in _hosts(change):
        if host.state in BEING_REMOVED:
            continue
        if not names.isdisjoint(host.rules.matching):
            yield host
        elif selectors and (node := change.context.node_of(host)):
            labels = planner.expected_labels(host, node)
            if any(selector.matches(labels) for selector in selectors):
                yield host


def _warnings(specs: Collection[RuleSpec], hosts: list[Host]) -> Iterator[str]:
    matched = {name for host in hosts for name in host.rules.matching}
    for spec in specs:
        if spec.name not in matched:
            yield f"rule {spec.name} matches no host now"
    conflicts = [f"{host.name}: {each.problem}" for host in hosts for each in host.rules.conflicts]
    yield from conflicts[:_CONFLICTS_SHOWN]
    if len(conflicts) > _CONFLICTS_SHOWN:
        yield f"and {counted(len(conflicts) - _CONFLICTS_SHOWN, 'more conflict')}, which 'rule show' lists"
    if in_conflict := [host.name for host in hosts if host.conflict]:
        yield f"in conflict, and left alone until 'host adopt --take-over': {listed(in_conflict)}"
