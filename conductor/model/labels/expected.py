"""What a Node will carry once it is synced."""

from conductor.model.hosts.host import Host
from conductor.model.kubernetes.nodes import Node
from conductor.model.labels.entries import EntryKey, Kind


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
