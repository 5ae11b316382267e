"""The members of the budgets, kept so that a count takes as long as there are outages, not hosts."""

from collections.abc import Collection
from typing import TypeVar

from conductor.model.budgets.availability import BudgetMember, Capacity
from conductor.model.budgets.budgets import HostBudget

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
