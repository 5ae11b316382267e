"""Applying an inventory file, and comparing one with the inventory by trying to apply it."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from conductor.engine.budgets import budgets_of, delete_budget, set_budget
from conductor.engine.hosts.handlers import new_host, set_details
from conductor.engine.labels.handlers import check_need_lock, remove_entries, set_caution, set_entries
from conductor.engine.rules.staging import stage_rules
from conductor.engine.runtime.access.scope_check import within_scope
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.model.budgets.commands import DeleteBudget
from conductor.model.errors import Forbidden, Invalid, Refused, Unavailable
from conductor.model.history.actions import Action
from conductor.model.history.events import Event
from conductor.model.hosts import bmc_addresses
from conductor.model.hosts.commands import AddHost
from conductor.model.hosts.host import Host, NodeState
from conductor.model.inventory import files, spellings, warnings
from conductor.model.inventory.commands import ApplyInventory, DiffInventory, budget_diffs, rule_diffs
from conductor.model.inventory.diffs import (
    FormerValue,
    HostWithoutNode,
    InventoryDiff,
    ObjectDiff,
)
from conductor.model.inventory.files import HostChange
from conductor.model.inventory.line_errors import LineErrors, Located
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import EntryKey
from conductor.model.kubernetes.nodes import Node
from conductor.model.near_names import NearNames
from conductor.model.reasons import Reason
from conductor.model.records import replace
from conductor.model.rules.rules import Rule
from conductor.model.text import counted
from conductor.store.history import reads


@handler
def apply(change: Change, command: ApplyInventory) -> str:
    errors = LineErrors()
    planned = files.plan(command, change.inventory.hosts.values(), errors, change.caller.scope)
    staging = FileStaging(change, command, errors)
    diff = staging.stage(planned)
    errors.check(Refused, Reason.INVENTORY_MISMATCH)
    change.notes, change.caution = list(diff.notes), diff.caution
    change.await_sync([*staging.revised, *_still_syncing(change, command)])
    return f"apply an inventory of {counted(len(command.hosts), 'host')}: {_summary(diff)}"


@handler
def compare(change: Change, command: DiffInventory) -> str:
    errors, hosts = LineErrors(), change.inventory.hosts.values()
    planned = files.plan(command, hosts, errors, change.caller.scope)
    # If it is not clear which hosts the file means, there is nothing to compare.
    errors.check(Refused, Reason.INVENTORY_MISMATCH)
    trial = change.trial()
    try:
        with within_scope(trial, command):
            diff = FileStaging(trial, command, errors).stage(planned)
    except Forbidden as refusal:
        diff = replace(diff, refusals=(*diff.refusals, str(refusal)))
    change.diff = replace(diff, not_in_file=files.not_in_file(command, hosts))
    return f"compare an inventory of {counted(len(command.hosts), 'host')}: {_summary(diff)}"


def _still_syncing(change: Change, command: ApplyInventory) -> list[Host]:
    """Return the file's hosts whose Nodes still lack an earlier change, so a repeated apply waits too."""
    names = {wanted.name for wanted in command.hosts}
    return [
        host
        for host in change.inventory.hosts.values()
        if host.revision > host.delivered_revision
        and host.node is not NodeState.MISSING
        and not names.isdisjoint((host.uuid, host.hostname, host.node_name))
    ]


def _summary(diff: InventoryDiff) -> str:
    entries = [each for host in diff.hosts for each in host.entries]
    objects = Counter(("set" if each.new else "delete", each.kind) for each in diff.objects)
    counts = (
        ("add", sum(host.added for host in diff.hosts), "host"),
        ("set", sum(each.new is not None and not each.unmanaged for each in entries), "value"),
        ("overwrite", sum(each.unmanaged for each in entries), "unmanaged value"),
        ("remove", sum(each.new is None for each in entries), "value"),
        ("change", sum(host.bmc is not None for host in diff.hosts), "BMC"),
        *((verb, count, kind) for (verb, kind), count in objects.items()),
    )
    return ", ".join(f"{verb} {counted(count, noun)}" for verb, count, noun in counts if count) or "no change"


_NOTES_SHOWN = 20
_SEARCHES = 200  # Near names are sought for this many hosts, so that a new fleet does not delay the queue.
_KEYS_SEARCHED = 1_000  # Each key costs a query, during which other commands wait.


class FileStaging:
    """Stages one file. Each refusal goes to `errors`, and the change must then not be applied."""

    def __init__(self, change: Change, command: ApplyInventory, errors: LineErrors) -> None:
        self.revised: list[Host] = []  # The Nodes of these hosts must be patched.
        self._change = change
        self._command = command
        self._errors = errors

    def stage(self, planned: list[HostChange]) -> InventoryDiff:
        """Stage the planned hosts and the file's rules and budgets, and return what that comes to."""
        change, command = self._change, self._command
        without_node = self._check_nodes()
        other_cases = self._check_spellings(planned)
        former = former_values(change, planned)
        own_diffs = {
            (each.host or each.wanted).name: files.host_diff(
                each, self._stage_host(each), former.get(each.wanted.name, {})
            )
            for each in planned
        }
        if (hidden := len(change.notes) - _NOTES_SHOWN) > 0:
            change.notes[_NOTES_SHOWN:] = [f"and so for {counted(hidden, 'more host')}"]
        of_rules = self._stage_rules()
        object_diffs = (*of_rules, *self._stage_budgets())
        hosts = list(own_diffs.values())
        if of_rules:
            added = {host.name for host in change.hosts.values() if host.id not in change.inventory.hosts}
            hosts = files.with_rule_effects(own_diffs, change.events, added)
        if hosts and (cause := change.context.cache_unsynced):
            change.notes.append(f"the file was not compared with the Nodes, because {cause}")

        changed = {each.name for each in of_rules}
        staying = [
            rule.spec for rule in change.objects(Rule).values() if not (rule.name in changed or rule.pause)
        ]
        lost_values = list(warnings.lost_values(hosts))
        notes = (
            *warnings.without_nodes(without_node),
            *warnings.overwrites(hosts),
            *lost_values,
            *other_cases,
            *warnings.spreadsheet_traces(command, hosts),
            *warnings.followers(planned, staying),
            *change.notes,
        )
        set_caution(change)
        cautions = [*filter(None, [change.caution]), *warnings.deletions(of_rules)]
        cautions += warnings.spreadsheet_rewrites(command, hosts)
        # A lost value alone raises no question, since scripts that prune a few hosts do not pass --yes.
        caution = "; ".join([*cautions, *lost_values]) if cautions else None
        return InventoryDiff(
            hosts=tuple(hosts),
            objects=object_diffs,
            without_node=tuple(without_node),
            refusals=tuple(self._errors.lines()),
            notes=notes,
            caution=caution,
        )

    def _check_nodes(self) -> list[HostWithoutNode]:
        """Return the hosts that have never had a Node, and refuse them if the command says so."""
        change, command = self._change, self._command
        stored = files.by_name(change.inventory.hosts.values())
        node_names, never_joined = {}, []
        for wanted in command.hosts:
            host = stored.get(wanted.name)
            default = wanted.node_name or syntax.default_node_name(wanted.name)
            node_names[wanted.name] = host.node_name if host else default
            if host is None or host.node_uid is None:
                never_joined.append(wanted)
        try:
            nodes = change.nodes() if never_joined else {}
        except Unavailable:
            if command.require_nodes:
                raise
            return []
        missing = [wanted for wanted in never_joined if node_names[wanted.name] not in nodes]
        # A Node that the file names already is not the one that a mistyped name stands for.
        near = NearNames(nodes.keys() - node_names.values() if missing else ())
        found = {}
        for number, wanted in enumerate(missing):
            name = wanted.name
            found[name] = HostWithoutNode(
                name, near.of(node_names[name] or name) if number < _SEARCHES else ()
            )
            if command.require_nodes:
                self._errors.add_for(wanted, warnings.no_node(found[name]))
        return list(found.values())

    def _check_spellings(self, planned: list[HostChange]) -> list[str]:
        change = self._change
        if not (self._command.rules or any(plan.assign for plan in planned)):
            return []
        known = spellings.in_use(change.inventory.hosts.values(), change.context.nodes.items.values())
        stored_rules = change.objects(Rule).values()
        known |= {key._replace(effect="") for rule in stored_rules for key in rule.spec.values()}
        return spellings.check_file(self._command, planned, known, self._errors)

    def _stage_host(self, plan: HostChange) -> Node | None:
        """Stage one host, and return its Node."""
        change, wanted, node = self._change, plan.wanted, None
        with self._recording_refusal(wanted):
            host = plan.host or new_host(change, AddHost(hostname=wanted.name, node_name=wanted.node_name))
            node = change.last_seen_node(host)
            if bmc := plan.bmc:
                host = set_details(
                    change, host, bmc_addresses.as_details(bmc.new) if bmc.new else bmc_addresses.NO_BMC
                )
            # Removals come first, so that the room which they free is available to the new entries.
            host = remove_entries(change, host, [key for key in plan.remove if self._may_change(plan, key)])
            values = {key: value for key, value in plan.assign.items() if self._may_change(plan, key)}
            host = set_entries(change, host, values, overwrite=True)
            self.revised += [host] if plan.assign or plan.remove else []
        return node

    def _may_change(self, plan: HostChange, entry_key: EntryKey) -> bool:
        """Return whether a key may change without a lock. If it may not, record the refusal."""
        try:
            if plan.host:
                check_need_lock(self._change, plan.host, entry_key)
        except Refused as refusal:
            self._errors.add_for(plan.wanted, refusal)
            return False
        return True

    def _stage_rules(self) -> list[ObjectDiff]:
        stored = ((rule.spec, rule.set_by) for rule in self._change.objects(Rule).values())
        diffs = rule_diffs(self._command, stored, self._change.caller)
        changed = {each.name for each in diffs}
        put = [each.spec() for each in self._command.rules or () if each.name in changed]
        deleted = [each.name for each in diffs if each.new is None]
        try:
            self.revised += stage_rules(self._change, put=put, delete=deleted) if diffs else ()
        except (Invalid, Refused) as refusal:
            self._errors.add(None, refusal)
        return diffs

    def _stage_budgets(self) -> list[ObjectDiff]:
        change = self._change
        diffs = budget_diffs(self._command, budgets_of(change))
        for deleted in (each.name for each in diffs if each.new is None):
            delete_budget(change, DeleteBudget(deleted))
        changed = {each.name for each in diffs}
        for wanted in (each for each in self._command.budgets or () if each.name in changed):
            first = len(change.notes)
            with self._recording_refusal(wanted):
                set_budget(change, wanted.command())
            change.notes[first:] = [f"budget {wanted.name}: {note}" for note in change.notes[first:]]
        return diffs

    @contextlib.contextmanager
    def _recording_refusal(self, item: Located) -> Iterator[None]:
        try:
            yield
        except (Invalid, Refused) as refusal:
            self._errors.add_for(item, refusal)


def former_values(change: Change, planned: Sequence[HostChange]) -> dict[str, dict[EntryKey, FormerValue]]:
    """Return the former values of the keys that the plan removes, by each host's name in the file."""
    pruned = Counter(entry_key.name for plan in planned for entry_key in plan.remove)
    newest = _last_changes_of_owner(change, pruned)
    found: dict[str, dict[EntryKey, FormerValue]] = defaultdict(dict)
    for plan in planned:
        for entry_key in plan.remove:
            assert plan.host
            event = newest.get((plan.host.id, entry_key.kind, entry_key.name))
            if former := event and _former_value(event, plan.host.value(entry_key)):
                found[plan.wanted.name][entry_key] = former
    return found


def _last_changes_of_owner(change: Change, keys: Counter[str]) -> dict[tuple[object, ...], Event]:
    """Return the newest event that took each key over or gave it back, by host id, kind and key."""
    if change.connection is None or not keys:
        return {}
    names = [name for name, _ in keys.most_common(_KEYS_SEARCHED)]
    events = [event for name in names for event in reads.changes_of_owner(change.connection, name)]
    # Unsaved events are newer than all that are in the database.
    events += (
        e for e in change.inventory.events if e.old_unmanaged or e.action in (Action.ADOPT, Action.RELEASE)
    )
    return {(event.host_id, event.kind, event.key): event for event in events}


def _former_value(event: Event, present: str | None) -> FormerValue | None:
    """Return the value that an event took over, or None if the event gave the key back."""
    value = event.new if event.action == Action.ADOPT else event.old
    if event.action == Action.RELEASE or value is None:
        return None
    # An undo is refused if the value has changed again, and is not needed if the value is still the same.
    can_undo = event.action == Action.ASSIGN and present == event.new and present != value
    return FormerValue(value, event.command_id if can_undo and not event.rule else None)
