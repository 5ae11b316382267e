"""The guard that keeps a lock from taking too much of the cluster away."""

from collections.abc import Iterable

from conductor.model.errors import Refused
from conductor.model.hosts import Host, NodeState
from conductor.model.lifecycle import CORDONED, State
from conductor.model.words import counted, listed


def allowance(max_unavailable: str, hosts: int) -> int:
    """`max_unavailable` is a number or a percentage, which is rounded down. One host is always allowed."""
    if max_unavailable.endswith("%"):
        return max(1, hosts * int(max_unavailable[:-1]) // 100)
    return max(1, int(max_unavailable))


def check_lock(host: Host, hosts: Iterable[Host], max_unavailable: str) -> None:
    if host.node_uid is None or host.state in CORDONED:
        return
    joined = [each for each in hosts if each.node_uid is not None and each.state is not State.FORGETTING]
    out = [each for each in joined if each.id == host.id or not _serving(each)]

    planes = sum(each.control_plane for each in joined)
    planes_left = planes - sum(each.control_plane for each in out)
    if host.control_plane and planes_left <= planes // 2:
        raise Refused(
            f"cannot lock {host.name}: that would leave {planes_left} of "
            f"{counted(planes, 'control-plane host')} in service, which is no majority; "
            "bring another into service first, or use --unsafe"
        )
    if len(out) > (limit := allowance(max_unavailable, len(joined))):
        raise Refused(
            f"cannot lock {host.name}: that would leave {len(out)} hosts locked or NotReady "
            f"({listed([each.name for each in out])}), and [lifecycle] max_unavailable allows {limit}; "
            "bring one back first, or use --unsafe"
        )


def _serving(host: Host) -> bool:
    return host.state is State.UNLOCKED and host.node is NodeState.READY
