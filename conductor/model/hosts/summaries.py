"""The few facts about a host that a picture of the whole fleet needs."""

import re

from msgspec import Struct

from conductor.model.hosts.host import NodeState, Sync
from conductor.model.hosts.views import HostView
from conductor.model.lifecycle.states import State
from conductor.model.status.attention import Standing

_DIGITS = re.compile(r"[0-9]+")


class HostSummary(Struct, frozen=True, gc=False):
    id: int
    name: str
    reference: str  # It finds the host even if its name is also another host's.
    node_name: str | None
    state: State
    node: NodeState
    sync: Sync
    standing: Standing
    view: HostView | None = None  # None for a host that is in service and has nothing to report.


def natural_order(name: str) -> str:
    """Return a sort key that puts worker-9 before worker-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.lower())
