"""Which changes in what a rule matches may come from a labeller's fault, and how many of them go ahead."""

from collections.abc import Iterable, Mapping

from conductor.model.hosts.host import Host
from conductor.model.kubernetes.entries import EntryKey, Kind
from conductor.model.kubernetes.nodes import Node
from conductor.model.kubernetes.selectors import Requirement, Selector

MOST_BEFORE_HOLD = 10


def allowance(hosts: int) -> int:
    """Return how many of so many hosts may change before the hold starts."""
    return min(max(hosts // 5, 1), MOST_BEFORE_HOLD)


def excluding_keys(negative: Iterable[Requirement], labels: Mapping[str, str]) -> set[str]:
    """Return the keys of the labels that keep a host from meeting these requirements."""
    return {each.key for each in negative if not each.matches(labels)}


class Suspicion:
    """Tells whether a host has started or stopped matching a rule in a way that a hold is for.

    A label that appears is never suspect, so labels that come back always undo what their loss has caused.
    Nor is a change to a label that we manage, or anything about a Node that has just registered.
    """

    def __init__(self, host: Host, node: Node | None, labels: Mapping[str, str]) -> None:
        self._host, self._node, self._labels = host, node, labels
        self._followed: set[str] = set()

    def follow(self, keys: Iterable[str]) -> None:
        """Blame others for these labels too, since a rule changes them only because of what others did."""
        self._followed.update(keys)

    def of_loss(self, rule: str, selector: Selector, *, is_decided: bool) -> bool:
        """Return whether the host lost a label that the rule needs. If `is_decided`, no new hold starts."""
        failing = [each for each in selector.requirements if not each.matches(self._labels)]
        is_new = not is_decided and all(self._is_others(each.key) for each in failing)
        return self._holds(rule, not all(each.is_negative for each in failing), is_new)

    def of_gain(self, rule: str, negative: Iterable[Requirement], *, is_decided: bool) -> bool:
        """Return whether the host matches because a label has vanished."""
        absent = {each.key for each in negative if each.key not in self._labels}
        vanished = absent.intersection(self._host.rules.excluding)
        return self._holds(rule, bool(absent), not is_decided and any(map(self._is_others, vanished)))

    def _holds(self, rule: str, lacks_label: bool, is_new: bool) -> bool:
        before = self._host.rules
        if self._node is None:
            return rule in before.held
        return (
            lacks_label and (is_new or rule in before.held) and not before.is_of_another_node(self._node.uid)
        )

    def _is_others(self, key: str) -> bool:
        return key in self._followed or EntryKey(Kind.LABEL, key) not in self._host.entries
