"""Trusted labels, which are those that a kubelet cannot give to its own Node or take off it.

Whatever grants trust matches only on them: a rule that gives a protected label, a load balancer's members,
and a token's scope.
"""

import shlex
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct

from conductor.model.conditions.condition import Condition
from conductor.model.conditions.rules import UNTRUSTED_MATCH
from conductor.model.errors import Invalid
from conductor.model.hosts.host import Host
from conductor.model.kubernetes.entries import KUBELET_LABELS, Entry, EntryKey, Kind
from conductor.model.kubernetes.nodes import Node
from conductor.model.kubernetes.selectors import Selector
from conductor.model.text import listed


def expected_labels(host: Host, node: Node | None) -> dict[str, str]:
    """Return the labels that a Node will have once it is synced.

    Rules select on these. So a chain of rules arrives in one patch, and drift does not unmatch a rule.
    """
    labels = dict(node.labels) if node else {}
    for entry_key, entry in host.entries.items():
        if entry_key.kind is Kind.LABEL:
            set_or_drop(labels, entry_key.key, entry.on_node)
    return labels


def expected_value(host: Host, node: Node | None, entry_key: EntryKey) -> str | None:
    """Return the value that a key will have once the Node is synced, whoever set it."""
    if entry := host.entries.get(entry_key):
        return entry.on_node
    return node.value(entry_key) if node else None


def set_or_drop(values: dict[str, str], key: str, value: str | None) -> None:
    if value is None:
        values.pop(key, None)
    else:
        values[key] = value


# NodeRestriction keeps a kubelet out of Kubernetes' domains, but for these subdomains and keys.
_KUBERNETES_DOMAINS = (".kubernetes.io", ".k8s.io")
_KUBELET_DOMAINS = (".kubelet.kubernetes.io", ".node.kubernetes.io")
_KUBELET_KEYS = {
    *KUBELET_LABELS,
    "beta.kubernetes.io/instance-type",
    *(
        f"{domain}.kubernetes.io/{name}"
        for domain in ("topology", "failure-domain.beta")
        for name in ("region", "zone")
    ),
}
_HOSTS_IN_COMMAND = 100


def is_protected(key: str) -> bool:
    """Return whether the NodeRestriction admission plugin forbids a kubelet to set or remove a label."""
    domain = "." + key.rpartition("/")[0]
    return domain.endswith(_KUBERNETES_DOMAINS) and not (
        domain.endswith(_KUBELET_DOMAINS) or key in _KUBELET_KEYS
    )


def is_trusted(key: str, entry: Entry | None, trusted_rules: Collection[str]) -> bool:
    """Return whether a label's value on a host, or its absence, is beyond the kubelet's choice.

    `entry` is the host's entry for the label. A rule's entry is trusted only if the rule is among those that
    match the host on trusted labels, even if NodeRestriction protects its key.
    """
    if entry is None or entry.value is None:
        return is_protected(key)
    return entry.rule is None or entry.rule in trusted_rules


def untrusted_keys(keys: Iterable[str], host: Host) -> tuple[str, ...]:
    """Return those of these labels' keys that are not trusted on a host."""
    entries, rules = host.entries, host.rules.trusted
    return tuple(
        key for key in sorted(keys) if not is_trusted(key, entries.get(EntryKey(Kind.LABEL, key)), rules)
    )


def impossible_key(selector: Selector) -> str | None:
    """Return a label that the selector needs to be absent, and that a kubelet may remove."""
    return next(
        (each.key for each in selector.requirements if each.operator == "!" and not is_protected(each.key)),
        None,
    )


def check_selector(selector: Selector, subject: str) -> None:
    """Raise `Invalid` for a selector that can never match on trusted labels."""
    if key := impossible_key(selector):
        raise Invalid(
            f"{subject} cannot select on !{key}, because a kubelet can take that label off its own Node; "
            "select on a label that the hosts have, or on one under node-restriction.kubernetes.io/"
        )


class UntrustedMatch(Struct, frozen=True):
    """The hosts that something passes over, because they match it only on labels that are not trusted."""

    subject: str
    hosts: tuple[str, ...]
    keys: tuple[str, ...]
    other_remedy: str = ""  # What to do instead of making the labels the hosts' own.

    @classmethod
    def of(
        cls, subject: str, keys_by_host: Mapping[str, Iterable[str]], other_remedy: str = ""
    ) -> "UntrustedMatch":
        keys = {key for each in keys_by_host.values() for key in each}
        return cls(subject, tuple(sorted(keys_by_host)), tuple(sorted(keys)), other_remedy)

    @property
    def condition(self) -> Condition:
        return UNTRUSTED_MATCH(
            self.subject,
            hosts=listed(self.hosts),
            keys=listed(self.keys),
            adoption=shlex.join([*self.hosts[:_HOSTS_IN_COMMAND], "--labels", ",".join(self.keys)]),
            otherwise=self.other_remedy and f"; or {self.other_remedy}",
        )
