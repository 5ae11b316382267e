"""Counting what is out of service against every budget, and deciding which locks have room.

The same count is used to refuse a lock, to start queued locks, and to answer `budget show`.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from msgspec import Struct

from conductor.model.budgets import budgets
from conductor.model.budgets.budgets import (
    CLUSTER,
    CONTROL_PLANE,
    ETCD,
    BudgetUsage,
    Cause,
    HostBudget,
    Outage,
)
from conductor.model.conditions.budgets import BUDGET_EXCEEDED, MAJORITY_LOST, ROOM_RESERVED
from conductor.model.conditions.condition import Condition
from conductor.model.hosts.host import Host, NodeState
from conductor.model.hosts.states import CORDONED, State
from conductor.model.kubernetes.entries import EntryKey, Kind
from conductor.model.kubernetes.nodes import Node, RoleLabels
from conductor.model.lifecycle import join
from conductor.model.text import counted, listed

_MAJORITY = "minority"


class BudgetMember(Struct, frozen=True, kw_only=True, gc=False):
    """A Node as the budgets see it. A host whose Node is missing is still a member."""

    node_name: str
    name: str
    labels: Mapping[str, str]  # Only the labels that some budget mentions.
    control_plane: bool
    etcd: bool
    ready: bool
    cordoned: bool
    outage: Outage | None


def label_keys(named: Iterable[HostBudget]) -> list[str]:
    """Return the keys of the labels that the budgets select or group by."""
    return sorted({key for budget in named for key in budget.label_keys})


def member_of(
    host: Host | None, node: Node | None, keys: Iterable[str], roles: RoleLabels
) -> BudgetMember | None:
    """Return a host and its Node as the budgets see them, or None if there has never been a Node."""
    if host and host.state is State.FORGETTING:
        host = None
    if node:
        return BudgetMember(
            node_name=node.name,
            name=host.name if host else node.name,
            labels={key: node.labels[key] for key in keys if key in node.labels},
            control_plane=roles.is_control_plane(node.labels),
            etcd=roles.is_etcd(node.labels),
            # A Node that is left from before a reinstall is about to be deleted, so it is not in service.
            ready=node.ready and not (host and join.is_old_node(host, node)),
            cordoned=node.cordoned,
            outage=_outage(host, node),
        )
    if host is None or host.node_uid is None or host.node_name is None:
        return None
    if host.rules.forget_at:
        return None  # Its Node has been scaled away, which is no outage.
    managed = {key: value for key in keys if (value := host.value(EntryKey(Kind.LABEL, key)))}
    return BudgetMember(
        node_name=host.node_name,
        name=host.name,
        labels={**host.budget_labels, **managed},
        control_plane=host.node_control_plane,
        etcd=host.node_etcd,
        ready=host.node is NodeState.READY,
        cordoned=host.cordon is not None,
        outage=_outage(host, None),
    )


def _outage(host: Host | None, node: Node | None) -> Outage | None:
    """Return why a member is out of service, or None. Without a Node, use what was last seen of it."""
    if host and host.state in CORDONED:
        if lock := host.lock:
            return Outage(name=host.name, cause=Cause.LOCKED, since=lock.at, by=lock.by, reason=lock.reason)
        return Outage(name=host.name, cause=Cause.LOCKED)
    if host and host.state is State.UNLOCKING:
        return Outage(name=host.name, cause=Cause.UNLOCKING)
    if host and host.cordon and (node.cordoned if node else host.node is not NodeState.MISSING):
        return Outage(name=host.name, cause=Cause.CORDONED, since=host.cordon.since, by=host.cordon.by)
    if node:
        name, adopted = host.name if host else node.name, host is not None
        if node.cordoned:
            by = node.cordon_manager
            return Outage(name=name, cause=Cause.CORDONED, since=node.cordoned_at, by=by, adopted=adopted)
        if not node.ready:
            return Outage(name=name, cause=Cause.NOT_READY, since=node.not_ready_since, adopted=adopted)
    elif host and host.node is not NodeState.READY:
        cause = Cause.NOT_READY if host.node is NodeState.NOT_READY else Cause.MISSING
        return Outage(name=host.name, cause=cause)
    return None


@dataclass(eq=False)
class Tally:
    """The members under one limit: a whole budget, or one rack or zone of it."""

    name: str
    group: str | None
    max_unavailable: str
    nodes: frozenset[str]
    allowed: int
    out: dict[str, str]  # The members' names, by Node name.
    held_for: list[str] = field(default_factory=list)  # One place is reserved for each of these hosts.

    @property
    def size(self) -> int:
        return len(self.nodes)

    @property
    def is_majority(self) -> bool:
        return self.name in (CONTROL_PLANE, ETCD)

    @property
    def room(self) -> int:
        return max(0, self.allowed - len(self.out) - len(self.held_for))

    @property
    def title(self) -> str:
        if self.is_majority:
            return f"the {self.name} majority"
        if self.name == CLUSTER:
            return "[lifecycle] max_unavailable"
        return f"budget {self.name}" + (f" for {self.group}" if self.group else "")

    def can_fill_apart_from(self, full: "Tally") -> bool:
        """Return whether later locks could fill this limit and keep it full after `full` has room."""
        return bool(full.out) and full.out.keys().isdisjoint(self.out) and not self.nodes <= full.nodes

    def no_room(self, member: BudgetMember) -> Condition:
        """Return why this limit has no room to take the member out of service."""
        out = {**self.out, member.node_name: member.name}
        if len(out) <= self.allowed:
            return ROOM_RESERVED(self.title, hosts=listed(self.held_for))
        if self.is_majority:
            hosts = counted(self.size, f"{self.name} host")
            return MAJORITY_LOST(self.title, left=self.size - len(out), hosts=hosts)
        count = counted(len(out), "host")
        return BUDGET_EXCEEDED(self.title, count=count, hosts=listed(out.values()), allowed=self.allowed)

    def usage(self) -> BudgetUsage:
        return BudgetUsage(
            name=self.name,
            group=self.group,
            max_unavailable=self.max_unavailable,
            hosts=self.size,
            allowed=self.allowed,
            out=tuple(sorted(self.out.values())),
            room=self.room,
        )


class Capacity:
    """A count of the members against every budget. Its methods change only the count, never a host."""

    def __init__(
        self, members: Collection[BudgetMember], max_unavailable: str, named: Iterable[HostBudget]
    ) -> None:
        self.tallies: list[Tally] = []
        self._places: dict[str, list[int]] = defaultdict(list)  # Indexes into the tallies, by Node name.
        # Where no Node has an etcd label, as with kubeadm, the control plane's majority is etcd's too.
        self.has_etcd_labels = any(member.etcd for member in members)
        for name, group in (
            (CONTROL_PLANE, [member for member in members if member.control_plane]),
            (ETCD, [member for member in members if member.etcd]),
        ):
            if group:
                self._add(name, None, _MAJORITY, group, (len(group) - 1) // 2)
        self._add(CLUSTER, None, max_unavailable, members, budgets.allowance(max_unavailable, len(members)))
        for budget in named:
            for label, group in sorted(_groups(budget, members).items()):
                allowed = budget.allowance(len(group))
                self._add(budget.name, label or None, budget.max_unavailable, group, allowed)

    @property
    def cluster(self) -> Tally:
        return next(tally for tally in self.tallies if tally.name == CLUSTER)

    def recounted(self, out: Iterable[BudgetMember]) -> "Capacity":
        """Return a new count of the same members under the same limits, with only these out of service."""
        capacity = copy.copy(self)
        capacity.tallies = [replace(tally, out={}, held_for=[]) for tally in self.tallies]
        for member in out:
            capacity.take_out(member)
        return capacity

    def obstacles(self, member: BudgetMember) -> list[Tally]:
        """Return the limits that have no room for a member to be locked."""
        if not member.ready:
            return []
        # A cordoned Node takes no new pods already, but its API server or etcd member is still running.
        limits = (each for each in self._covering(member) if each.is_majority or not member.cordoned)
        return [
            each
            for each in limits
            if len(each.out) + (member.node_name not in each.out) + len(each.held_for) > each.allowed
        ]

    def take_out(self, member: BudgetMember) -> None:
        for tally in self._covering(member):
            tally.out[member.node_name] = member.name

    def put_back(self, member: BudgetMember) -> None:
        """Stop counting a member whose lock has gone back to the queue, unless it is out anyway."""
        if member.ready and not member.cordoned:
            for tally in self._covering(member):
                tally.out.pop(member.node_name, None)

    def serve(self, member: BudgetMember) -> list[Tally]:
        """Count a queued lock as started if it has room. Otherwise, return the limits that it waits for.

        A lock that waits does not hold up later ones, with one exception. If the hosts that it waits for are
        outside another of its budgets, it reserves a place in that one. Otherwise later locks could fill the
        two budgets in turn, and it would never find room in both.
        """
        obstacles = self.obstacles(member)
        if not obstacles:
            self.take_out(member)
        for tally in self._covering(member):
            if tally.room and any(tally.can_fill_apart_from(each) for each in obstacles):
                tally.held_for.append(member.name)
        return obstacles

    def _covering(self, member: BudgetMember) -> list[Tally]:
        return [self.tallies[place] for place in self._places.get(member.node_name, ())]

    def _add(
        self, name: str, group: str | None, limit: str, members: Collection[BudgetMember], allowed: int
    ) -> None:
        out = {member.node_name: member.name for member in members if member.outage}
        nodes = frozenset(member.node_name for member in members)
        self.tallies.append(Tally(name, group, limit, nodes, allowed, out))
        for member in members:
            self._places[member.node_name].append(len(self.tallies) - 1)


def _groups(budget: HostBudget, members: Iterable[BudgetMember]) -> dict[str, list[BudgetMember]]:
    """Group the members that a budget covers by its `per` label. Those that lack it make one group."""
    selector, groups = budget.parsed_selector, defaultdict[str, list[BudgetMember]](list)
    for member in members:
        if selector.matches(member.labels):
            value = member.labels.get(budget.per or "")
            label = f"!{budget.per}" if value is None else f"{budget.per}={value}"
            groups[label if budget.per else ""].append(member)
    return groups or {"": []}


K = TypeVar("K")


class BudgetMembers:
    """Each host's member by its id, and each unadopted Node's by its name."""

    def __init__(self) -> None:
        self.of_hosts: dict[int, BudgetMember] = {}
        self._unadopted: dict[str, BudgetMember] = {}
        self._out: dict[int | str, BudgetMember] = {}
        # The limits of the last count, and which members each covers.
        self._grouped: tuple[object, Capacity] | None = None

    @property
    def out(self) -> Collection[BudgetMember]:
        return self._out.values()

    def get(self, key: int | str) -> BudgetMember | None:
        return self.of_hosts.get(key) if isinstance(key, int) else self._unadopted.get(key)

    def put(self, key: int | str, member: BudgetMember | None) -> None:
        if _what_groups_it(self.get(key)) != _what_groups_it(member):
            self._grouped = None
        _set(self._out, key, member if member and member.outage else None)
        if isinstance(key, int):
            _set(self.of_hosts, key, member)
        else:
            _set(self._unadopted, key, member)

    def capacity(self, max_unavailable: str, named: tuple[HostBudget, ...]) -> Capacity:
        """Return a count that the caller may change."""
        if self._grouped is None or self._grouped[0] != (max_unavailable, named):
            everyone = [*self.of_hosts.values(), *self._unadopted.values()]
            self._grouped = (max_unavailable, named), Capacity(everyone, max_unavailable, named)
        return self._grouped[1].recounted(self.out)


def _what_groups_it(member: BudgetMember | None) -> object:
    return member and (member.node_name, member.labels, member.control_plane, member.etcd)


def _set(members: dict[K, BudgetMember], key: K, member: BudgetMember | None) -> None:
    if member:
        members[key] = member
    else:
        members.pop(key, None)
