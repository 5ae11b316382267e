"""The steps of each operation, in order."""

import asyncio

from conductor.engine.cloud.instances import delete_instance
from conductor.engine.cloud.members import pools_holding
from conductor.engine.reconcilers.drain import drain_once
from conductor.engine.reconcilers.operation import Operation
from conductor.model import sync
from conductor.model.hosts import Host, Sync
from conductor.model.lifecycle import State, Trigger
from conductor.model.nodes import Node

_FIRST_LOOK, _SLOWEST_LOOK = 0.05, 3.0


async def lock(operation: Operation) -> None:
    terms = operation.host.drain
    assert terms
    pause, left = _FIRST_LOOK, 0
    while node := operation.node or await operation.world.read_node(operation.host.node_name):
        if not (node.cordoned and _delivered(operation.host)):
            await operation.wait("cordon", operation.host.reason)
            continue
        if why := pools_holding(operation.world, operation.host, terms.force):
            await operation.wait("leave pool", *why)
            continue
        operation.begin("drain")
        remains = await drain_once(operation, node, terms)
        if not remains.reasons:
            break
        operation.report("drain", *remains.reasons)
        pause = _FIRST_LOOK if len(remains.reasons) != left else min(pause * 1.5, _SLOWEST_LOOK)
        left = len(remains.reasons)
        await asyncio.sleep(max(pause, remains.retry_after))

    trigger = Trigger.DRAINED if node else Trigger.NODE_ABSENT
    operation.advance(trigger, drain=None, drained_uid=node.uid if node else None)
    if terms.then_delete:
        operation.advance(Trigger.DELETE)


async def unlock(operation: Operation) -> None:
    """NodeSync restores the entries and lifts our cordon, in one patch. Tokens provides for a join."""
    while True:
        host, node = operation.host, operation.node
        if node is None or host.wiped:
            await operation.wait("join", _why_not_joined(host))
        elif not _delivered(host) or sync.cordoned_by_us(node, operation.world.inventory.header):
            await operation.wait("restore", host.reason)
        elif not node.ready:
            await operation.wait("wait for Ready", _why_not_ready(host))
        else:
            operation.advance(Trigger.NODE_READY, drained_uid=None)
            return


async def reinstall(operation: Operation) -> None:
    """Also runs later, if the old kubelet registers its Node again before a token has been made."""
    await _revoke_tokens(operation)
    operation.begin("delete Node")
    while node := await operation.world.read_node(operation.host.node_name):
        await _delete_node(operation, node)
    if operation.host.state is State.REINSTALLING:
        operation.advance(Trigger.NODE_DELETED, drained_uid=None)


async def delete(operation: Operation) -> None:
    await _revoke_tokens(operation)
    await delete_instance(operation)
    operation.begin("delete Node")
    while node := await operation.world.read_node(operation.host.node_name):
        if node.uid != operation.host.drained_uid and not operation.host.wiped:
            operation.log("leave Node", f"uid {node.uid} is not the one that was drained")
            break
        await _delete_node(operation, node)
    operation.advance(Trigger.FINISHED)


async def forget(operation: Operation) -> None:
    await _revoke_tokens(operation)
    while operation.node and operation.host.sync in (Sync.PENDING, Sync.FAILING):
        await operation.wait("remove stamp", operation.host.reason)
    operation.advance(Trigger.FINISHED)


async def _revoke_tokens(operation: Operation) -> None:
    while operation.host.spent_tokens:
        await operation.wait("revoke tokens", operation.host.token_trouble)


async def _delete_node(operation: Operation, node: Node) -> None:
    late = "" if node.uid == operation.host.drained_uid else ", which registered before a join token was made"
    operation.log("delete Node", f"uid {node.uid}{late}")
    await operation.world.send(sync.DeleteNode(node.name, node.uid))
    await operation.world.read_node(node.name)
    while operation.node and operation.node.uid == node.uid:
        why = f"Node {node.name} is held by a finalizer; 'kubectl get node {node.name} -o yaml' names it"
        await operation.wait("delete Node", why)


def _delivered(host: Host) -> bool:
    """The Node has the host's newest stamp, so no earlier patch can still change its cordon."""
    return host.stamped_revision >= host.revision


def _why_not_ready(host: Host) -> str:
    may_need_a_token = not (host.join or host.control_plane)
    hint = f"; if the machine was reinstalled, see 'host join-config {host.name}'" if may_need_a_token else ""
    return f"Node {host.node_name} is NotReady{hint}"


def _why_not_joined(host: Host) -> str:
    if host.control_plane:
        return "a control-plane host joins with 'kubeadm join --control-plane'"
    if host.join_lapsed:
        return f"its token has lapsed; 'host join-config {host.name}' makes a new one"
    if host.join and host.join.checked:
        return f"its token is ready; run what 'host join-config {host.name}' prints on the machine"
    return host.token_trouble or "its token is being made"
