"""The seeds in which one of the two senders has a limited token."""

from conductor.model.access import Role, Scope
from conductor.model.inventory.commands import ApplyInventory
from conductor.model.labels.commands import EntryCommand

SENDER = "bob"
TEAM = "node-restriction.kubernetes.io/team"
HOST, HOST_LABELS = "w1", {TEAM: "ml"}  # Only this host's Nodes have the label.
KEYS = ("a", "t")

_EDITOR, _MAINTAINER = Scope(Role.EDITOR, KEYS, f"{TEAM}=ml"), Scope(Role.MAINTAINER, selector=f"{TEAM}=ml")


def is_in(seed):
    """Return true for a quarter of the general seeds, and half of those with both rules and rollouts."""
    return seed % 20 == 3 or seed % 40 == 29


def scope_for(command):
    """Return the scope with which the command has the best chance."""
    return _EDITOR if isinstance(command, EntryCommand | ApplyInventory) else _MAINTAINER
