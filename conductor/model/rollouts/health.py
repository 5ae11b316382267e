"""When a host counts as healthy after a rollout's actions."""

from collections.abc import Iterable

from conductor.model.conditions import rollouts as conditions
from conductor.model.conditions.condition import Condition
from conductor.model.hosts.host import Host
from conductor.model.kubernetes.nodes import Node
from conductor.model.lifecycle import join
from conductor.model.lifecycle.drain import Pod


def why_node_is_unhealthy(host: Host, node: Node | None, old_boot_id: str | None = None) -> Condition | None:
    """Return why a host's Node is not healthy, or None if it is.

    Pass `old_boot_id` if a reboot is expected. A Node reads Ready for most of a minute after its machine has
    gone down, and through the whole of a quick reboot, so only the boot id shows that it has come back.
    """
    if node is None or join.is_old_node(host, node):
        return conditions.NODE_NOT_JOINED(host.node_name)
    if old_boot_id is not None and node.boot_id in ("", old_boot_id):
        return conditions.NODE_NOT_REBOOTED(node.name)
    return None if node.ready else conditions.NODE_NOT_READY(node.name)


def unready_daemons(pods: Iterable[Pod]) -> list[Condition]:
    return [
        conditions.DAEMON_NOT_READY(pod) for pod in pods if pod.controller == "DaemonSet" and not pod.ready
    ]
