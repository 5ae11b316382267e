"""Comparing an inventory file with the hosts, and exporting one. `diff` and `apply` share this plan."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from conductor.model.access import Scope
from conductor.model.errors import Refused
from conductor.model.history.actions import Action
from conductor.model.history.events import Event
from conductor.model.hosts import bmc_addresses, states
from conductor.model.hosts.host import UNIQUE_FIELDS, Host, is_uuid
from conductor.model.hosts.states import BEING_REMOVED
from conductor.model.hosts.views import HostView
from conductor.model.inventory.commands import ApplyInventory, DiffInventory, WantedHost
from conductor.model.inventory.diffs import BmcDiff, Difference, FormerValue, HostDiff, InventoryDiff
from conductor.model.inventory.line_errors import LineErrors, place
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import OUT_OF_SERVICE, EntryKey, Kind
from conductor.model.kubernetes.nodes import Node
from conductor.model.reasons import Reason
from conductor.model.records import replace

# The cache lets all hosts share one copy of each key.
_entry_key = functools.lru_cache(maxsize=4_096)(EntryKey.parse)


class HostChange(Struct, frozen=True):
    """The entries to assign and remove on one host."""

    wanted: WantedHost
    host: Host | None  # None if the host must be added.
    assign: dict[EntryKey, str]
    remove: list[EntryKey]

    @property
    def bmc(self) -> BmcDiff | None:
        old, new = bmc_addresses.as_typed(self.host.details) if self.host else None, self.wanted.bmc
        return None if new is None or new.strip() == (old or "") else BmcDiff(old, new.strip() or None)


def plan(
    command: ApplyInventory, hosts: Iterable[Host], errors: LineErrors, scope: Scope | None = None
) -> list[HostChange]:
    """Return a change for each host that differs. A host whose change is refused goes to `errors`.

    With an editor's scope only its own keys are pruned, so that a team's file need not list the others'.
    """
    resolver = _HostResolver(hosts)
    changes = []
    for wanted in command.hosts:
        try:
            host = resolver.claim(wanted)
        except Refused as refusal:
            errors.add_for(wanted, refusal)
            continue
        values = {
            _entry_key(kind, name): value
            for kind, given in wanted.kinds().items()
            for name, value in given.items()
        }
        if host is None:
            changes.append(HostChange(wanted, None, values, []))
            continue
        assign = {
            entry_key: value for entry_key, value in values.items() if host.own_value(entry_key) != value
        }
        prunable = _prunable(host, wanted, command.columns(wanted)) if command.prune else ()
        remove = [key for key in prunable if key not in values and not (scope and scope.excludes(key))]
        change = HostChange(wanted, host, assign, remove)
        differs = assign or remove or change.bmc
        if differs and host.state in BEING_REMOVED:
            errors.add_for(wanted, states.refusal(host.name, host.state, "change"))
        elif differs:
            changes.append(change)
    return changes


def diff(command: ApplyInventory, hosts: Iterable[Host], scope: Scope | None = None) -> InventoryDiff:
    """Return as much of the hosts' difference as the database alone can tell."""
    errors = LineErrors()
    changes = plan(command, hosts, errors, scope)
    errors.check(Refused, Reason.INVENTORY_MISMATCH)
    return InventoryDiff(tuple(map(host_diff, changes)))


def host_diff(
    change: HostChange, node: Node | None = None, former: Mapping[EntryKey, FormerValue] = {}
) -> HostDiff:
    """Describe a host's change. `node` shows which values are someone else's."""
    host, values = change.host, dict.fromkeys(change.remove) | change.assign

    def difference(entry_key: EntryKey) -> Difference:
        kind, name, new = entry_key.kind, entry_key.name, values[entry_key]
        entry = host.entries.get(entry_key) if host else None
        if entry and entry.value is not None:
            return Difference(
                kind, name, entry.value, new, former=former.get(entry_key), overrides=entry.rule
            )
        theirs = entry.on_node if entry else node.value(entry_key) if node else None
        if theirs in (None, new):
            return Difference(kind, name, None, new)
        return Difference(kind, name, theirs, new, unmanaged=True)

    return HostDiff(change.wanted.name, host is None, tuple(map(difference, sorted(values))), change.bmc)


def with_rule_effects(
    diffs: Mapping[str, HostDiff], events: Iterable[Event], new_hosts: set[str]
) -> list[HostDiff]:
    """Return the hosts' diffs, which are given by each host's own name, with all that rules have staged."""
    effects: dict[str, list[Difference]] = defaultdict(list)
    for event in events:
        if event.action == Action.RELEASE and event.old == event.new:
            continue  # The Node had that value before the rule, and keeps it.
        if event.rule and event.host and event.kind and event.key and event.action != Action.OVERRIDE:
            overwrites = event.old_unmanaged and event.old != event.new
            old = None if event.old_unmanaged and not overwrites else event.old
            effects[event.host].append(
                Difference(event.kind, event.key, old, event.new, unmanaged=overwrites, rule=event.rule)
            )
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


def by_name(hosts: Iterable[Host]) -> dict[str, Host]:
    """Return the hosts under every name by which a file can refer to them."""
    return {name: host for host in hosts for field in UNIQUE_FIELDS if (name := getattr(host, field))}


def not_in_file(command: DiffInventory, hosts: Iterable[Host]) -> tuple[str, ...]:
    """Return the names of the hosts that an export would have, but that the file lacks."""
    if not command.complete:
        return ()
    names = {wanted.name for wanted in command.hosts}
    unnamed = (host for host in hosts if names.isdisjoint((host.uuid, host.hostname, host.node_name)))
    return tuple(sorted(host.name for host in unnamed if belongs_in_a_file(HostView.of(host))))


def export(hosts: Iterable[HostView]) -> list[WantedHost]:
    """Return the hosts as an inventory file has them, sorted by name.

    A host that is being removed is left out, or applying the file would bring it back. So are the entries
    that rules own, and a host that a rule adopted and that has nothing else.
    """
    return sorted(map(_wanted, filter(belongs_in_a_file, hosts)), key=lambda host: host.name)


def belongs_in_a_file(host: HostView) -> bool:
    has_more = any(map(host.own_entries, Kind)) or bool(bmc_addresses.as_typed(host.details))
    return host.state not in BEING_REMOVED and (not host.adopted_by or has_more)


def _wanted(host: HostView) -> WantedHost:
    name = host.hostname or host.node_name or host.uuid
    implied = None if is_uuid(name) else syntax.default_node_name(name)
    return WantedHost(
        name=name,
        node_name=None if host.node_name == implied else host.node_name,
        bmc=bmc_addresses.as_typed(host.details),
        labels=host.own_entries(Kind.LABEL),
        taints={
            name: value for name, value in host.own_entries(Kind.TAINT).items() if name != OUT_OF_SERVICE.name
        },
        annotations=host.own_entries(Kind.ANNOTATION),
    )


def _prunable(host: Host, wanted: WantedHost, label_keys: Collection[str] | None) -> Iterator[EntryKey]:
    for kind in wanted.kinds():
        keys = label_keys if kind is Kind.LABEL else None
        for entry_key in host.values(kind):
            # The out-of-service taint belongs to the lock, and only an unlock may remove it.
            is_own = entry_key != OUT_OF_SERVICE and not host.rule_of(entry_key)
            if is_own and (keys is None or entry_key.key in keys):
                yield entry_key


class _HostResolver:
    """Finds the host that each item of a file refers to, and refuses two items for the same host."""

    def __init__(self, hosts: Iterable[Host]) -> None:
        self._hosts = by_name(hosts)
        self._claims: dict[str, WantedHost] = {}

    def claim(self, wanted: WantedHost) -> Host | None:
        host = self._hosts.get(wanted.name)
        if host and wanted.node_name not in (None, host.node_name):
            raise Refused(
                f"the Node name of {host.name} is {host.node_name or 'not set'}, not {wanted.node_name}; "
                "a file renames nothing, but 'conductorctl host update --node-name' can",
                Reason.IMMUTABLE,
            )
        for name in [host.uuid] if host else self._names_of_new_host(wanted):
            if (first := self._claims.setdefault(name, wanted)) is not wanted:
                where = (
                    f" {'in' if first.file else 'on'} {place(first.file, first.line)}" if first.line else ""
                )
                raise Refused(
                    f"{wanted.name} is the same host as {first.name}{where}; give each host once",
                    Reason.ALREADY_EXISTS,
                )
        return host

    def _names_of_new_host(self, wanted: WantedHost) -> list[str]:
        if is_uuid(wanted.name) and not wanted.node_name:
            raise Refused(
                f"no host has the uuid {wanted.name}; name the host, or leave it out", Reason.HOST_NOT_FOUND
            )
        node_name = wanted.node_name or syntax.default_node_name(wanted.name) or wanted.name
        if other := self._hosts.get(node_name):
            raise Refused(
                f"{wanted.name} cannot be added: the name {node_name} is taken, by host {other.name}; "
                "write that name, or give another node_name",
                Reason.ALREADY_EXISTS,
            )
        return [wanted.name, node_name]
