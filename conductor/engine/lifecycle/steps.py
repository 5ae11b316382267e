"""The steps of each operation, in order."""

import asyncio
from http import HTTPStatus

from msgspec.structs import replace

from conductor.engine.cloud.instances import delete_instance
from conductor.engine.cloud.members import pools_holding
from conductor.engine.lifecycle.drain import Drainer, default_options, is_drained, require_drained
from conductor.engine.lifecycle.operation import Operation
from conductor.engine.power.readings import power_of
from conductor.engine.runtime.change import Change
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host, NodeState, Sync
from conductor.model.kubernetes.nodes import Node
from conductor.model.labels import sync
from conductor.model.lifecycle import join
from conductor.model.lifecycle.states import State, Trigger
from conductor.model.lifecycle.steps import Step
from conductor.model.power.records import PowerAction
from conductor.model.requests import Failure

_LEASE_POLL = 1.0  # A kubelet renews its Lease every ten seconds.


async def lock(operation: Operation) -> None:
    """Wait for the cordon, drain the Node, and then start any deletion or reinstall that was to follow."""
    options = operation.host.drain
    assert options
    drainer = Drainer(operation, options)
    while node := operation.node or await operation.context.read_node(operation.host.node_name):
        if not (node.cordoned and _is_fenced(operation, node)):
            await operation.wait(Step.CORDON, operation.host.reason)
        elif why := pools_holding(operation.context, operation.host, options.force):
            await operation.wait(Step.LEAVE_POOL, *why)
        elif await drainer.drain_once(node):
            break

    held = operation.host.lock
    operation.advance(
        Trigger.DRAINED if node else Trigger.NODE_ABSENT,
        "; ".join(drainer.notes[:5]),
        drain=None,
        drained_uid=node.uid if node else None,
        lock=held and replace(held, needs_room=False),
        notes=drainer.notes if node else (),
    )
    if options.then_delete:
        operation.advance(Trigger.DELETE, drain=replace(options, then_delete=False, powered_off=False))
    elif options.then_reinstall:
        operation.advance(Trigger.REINSTALL)


async def unlock(operation: Operation) -> None:
    """Wait until the host serves again. NodeSync restores its entries and lifts our cordon."""
    while True:
        host, node = operation.host, operation.node
        if node is None or join.is_old_node(host, node):
            await operation.wait(Step.JOIN, _why_not_joined(host))
        elif (change := power_of(operation.context, host).running) and change.action is not PowerAction.ON:
            await operation.wait(Step.WAIT_FOR_KUBELET, f"its machine is {change.phase}")
        elif host.awaits_kubelet:
            await _await_kubelet(operation, node)
        elif not _is_fenced(operation, node) or sync.cordoned_by_us(node, operation.context.inventory.meta):
            await operation.wait(Step.RESTORE, host.reason)
        elif not node.ready:
            await operation.wait(Step.WAIT_FOR_READY, _why_not_ready(host))
        else:
            operation.advance(Trigger.NODE_READY, drained_uid=None, notes=host.notes)
            return


async def _await_kubelet(operation: Operation, node: Node) -> None:
    """Let our cordon be lifted once the kubelet has renewed its Lease.

    A Node reads Ready for most of a minute after its machine has gone down. The Lease is compared with its
    own earlier value, so the machine's clock need not agree with ours.
    """
    context, request, notes = operation.context, sync.GetNodeLease(node.name), tuple[str, ...]()

    def has_our_cordon() -> bool:
        current = operation.node
        return bool(current and current.cordoned and sync.cordoned_by_us(current, context.inventory.meta))

    try:
        first = latest = await context.send(request) if has_our_cordon() else None
        while first is not None and latest == first and has_our_cordon():
            host = operation.host
            silent = f"the kubelet of {node.name} has not renewed its Lease since the unlock"
            not_ready = "" if host.node is NodeState.READY else _why_not_ready(host)
            operation.report(Step.WAIT_FOR_KUBELET, not_ready, silent)
            await asyncio.sleep(_LEASE_POLL)
            latest = await context.send(request)
    except Failure as failure:
        if failure.status != HTTPStatus.FORBIDDEN:
            raise
        notes = (operation.note_forbidden("its kubelet was not waited for", failure),)
    with Change(context) as change:
        change.renew(operation.host, awaits_kubelet=False, notes=notes)


async def reinstall(operation: Operation) -> None:
    """Delete the old installation's Node. This also runs later, if its kubelet registers the Node again."""
    await _revoke_tokens(operation)
    operation.begin(Step.DELETE_NODE)
    while node := await operation.context.read_node(operation.host.node_name):
        if not join.is_old_node(operation.host, node):
            break
        if operation.host.state is State.UNLOCKING:
            # The unlock stands, so the host stays in its state while the old Node is drained.
            drainer = Drainer(operation, default_options(operation))
            while not (
                await drainer.drain_once(operation.node or node) and await is_drained(operation, node)
            ):
                pass
        else:
            await require_drained(operation, node)
        if join.is_old_node(operation.host, operation.node):
            operation.update(old_boot_id=node.boot_id or operation.host.old_boot_id)
            await _delete_node(operation, node)
    if operation.host.state is State.REINSTALLING:
        operation.advance(Trigger.NODE_DELETED, drained_uid=None)


async def delete(operation: Operation) -> None:
    """Revoke the host's tokens, delete its instance and its Node, and drop it from the inventory."""
    await _revoke_tokens(operation)
    await delete_instance(operation)
    operation.begin(Step.DELETE_NODE)
    while node := await operation.context.read_node(operation.host.node_name):
        if node.uid != operation.host.drained_uid and not join.is_old_node(operation.host, node):
            operation.log(Action.LEAVE_NODE, f"uid {node.uid} is not the one that was drained")
            break
        await require_drained(operation, node)
        await _delete_node(operation, node)
    operation.advance(Trigger.FINISHED)


async def forget(operation: Operation) -> None:
    """Revoke the host's tokens, wait for our stamp to leave its Node, and drop it from the inventory."""
    await _revoke_tokens(operation)
    while operation.node and operation.host.sync in (Sync.PENDING, Sync.FAILING):
        await operation.wait(Step.REMOVE_STAMP, operation.host.reason)
    operation.advance(Trigger.FINISHED)


async def _revoke_tokens(operation: Operation) -> None:
    """Wait until JoinTokenReconciler has deleted the host's revoked tokens."""
    while operation.host.spent_tokens:
        await operation.wait(Step.REVOKE_TOKENS, operation.host.token_trouble)


async def _delete_node(operation: Operation, node: Node) -> None:
    detail = ""
    if node.uid != operation.host.drained_uid:
        detail = ", which registered before a join token was made"
        if not operation.host.wiped:
            detail = (
                ", whose boot id is that of the old installation; a machine must reboot before it joins again"
            )
    operation.log(Action.DELETE_NODE, f"uid {node.uid}{detail}")
    await operation.context.send(sync.DeleteNode(node.name, node.uid))
    await operation.context.read_node(node.name)
    while operation.node and operation.node.uid == node.uid:
        why = f"Node {node.name} is held by a finalizer; 'kubectl get node {node.name} -o yaml' names it"
        await operation.wait(Step.DELETE_NODE, why)


def _is_fenced(operation: Operation, node: Node) -> bool:
    return sync.cordon_is_fenced(operation.host, node, operation.context.inventory.meta)


def _why_not_ready(host: Host) -> str:
    may_need_a_token = not (host.join or host.control_plane)
    hint = f"; if the machine was reinstalled, see 'host join-config {host.name}'" if may_need_a_token else ""
    return f"Node {host.node_name} is NotReady{hint}"


def _why_not_joined(host: Host) -> str:
    if host.control_plane:
        return "a control-plane host joins with 'kubeadm join --control-plane'"
    if host.join_lapsed:
        return f"its token has lapsed; 'host join-config {host.name}' makes a new one"
    if host.join and join.is_without_token(host.join):
        return f"{join.NO_RIGHT_TO_TOKENS}, or join the machine with a token of your own"
    if host.join and host.join.checked:
        return f"its token is ready; run what 'host join-config {host.name}' prints on the machine"
    return host.token_trouble or "its token is being made"
