"""Starting an operation on a host. The reconcilers carry it out from what is stored here."""

from datetime import timedelta

from msgspec.structs import replace

from conductor.engine.change import Change
from conductor.engine.cloud import binding
from conductor.engine.handlers.entries import remove_entries, set_entries
from conductor.model import availability, drain, join, lifecycle, sync
from conductor.model.commands.lifecycle import DeleteHost, LockHost, PrepareJoin, ReinstallHost, UnlockHost
from conductor.model.entries import OUT_OF_SERVICE
from conductor.model.errors import Refused
from conductor.model.hosts import Drain, Host
from conductor.model.lifecycle import LEAVING, State, Trigger
from conductor.model.nodes import Node
from conductor.model.outcomes import HostsInState, TokenReady


def lock(change: Change, command: LockHost) -> str:
    host = _undisputed(change, command.host, "lock")
    host = _start_drain(
        change, host, force=command.force, powered_off=command.powered_off, unsafe=command.unsafe
    )
    if host.doomed:
        change.notes.append(f"{host.name} will still be deleted once it is drained; an unlock cancels that")
    change.goal = HostsInState((host.id,), State.LOCKED)
    return f"lock {host.name}"


def unlock(change: Change, command: UnlockHost) -> str:
    host = _undisputed(change, command.host, "unlock")
    if host.node_name is None:
        raise _nameless(host, "unlock")
    node = change.last_seen_node(host)
    if host.doomed:
        change.notes.append(f"this cancels the deletion of {host.name}")
    if node and node.cordoned and not sync.cordoned_by_us(node, change.header):
        change.notes.append(f"Node {node.name} stays cordoned, since someone else cordoned it")
    if host.join and not join.joined(host, node):
        host = _awaiting(change, host, node)
    host = change.move(host, Trigger.UNLOCK, drain=None, join_lapsed=False)
    remove_entries(change, host, [OUT_OF_SERVICE])
    change.goal = HostsInState((host.id,), State.UNLOCKED)
    return f"unlock {host.name}"


def reinstall(change: Change, command: ReinstallHost) -> str:
    host = _undisputed(change, command.host, "reinstall")
    host = _locked_if_absent(change, host)
    change.move(join.revoked(host), Trigger.REINSTALL, wiped=True)
    _mind_etcd(change, host, "reinstall", unsafe=command.unsafe)
    if not host.control_plane:
        change.notes.append(
            f"install the machine, then run on it what 'host join-config {host.name}' prints, and unlock it"
        )
    change.caution = f"this deletes the Node of {host.name}, which must then join again"
    change.goal = HostsInState((host.id,), State.LOCKED)
    return f"reinstall {host.name}"


def delete(change: Change, command: DeleteHost) -> str:
    host = _undisputed(change, command.host, "delete")
    host = _locked_if_absent(change, host)
    if command.drain and not lifecycle.allows(host.state, Trigger.DELETE):
        _mind_etcd(change, host, "delete", unsafe=command.unsafe)
        _start_drain(change, host, force=command.force, unsafe=command.unsafe, then_delete=True)
    else:
        change.move(join.revoked(host), Trigger.DELETE)
        _mind_etcd(change, host, "delete", unsafe=command.unsafe)
    instance = binding.plan_deletion(change, host, command.keep_instance)
    its_node = " and its Node" if change.last_seen_node(host) else ""
    change.caution = f"this deletes {host.name}{its_node}{instance}"
    change.goal = HostsInState((host.id,), State.GONE)
    return f"delete {host.name}"


def prepare_join(change: Change, command: PrepareJoin) -> str:
    verb = "make a join token for"
    host = _undisputed(change, command.host, verb)
    if change.header.pause:
        raise Refused(f"cannot {verb} {host.name}: the conductor is paused; resume it first")
    if host.control_plane:
        raise Refused(
            f"cannot {verb} {host.name}: a control-plane host also needs the cluster's keys, which we "
            "do not hold; use 'kubeadm init phase upload-certs' and 'kubeadm join --control-plane'"
        )
    if host.state in LEAVING:
        raise lifecycle.refusal(host.name, host.state, verb)
    if host.doomed:
        raise Refused(f"cannot {verb} {host.name}: it is to be deleted once drained; an unlock cancels that")
    if host.node_name is None:
        raise _nameless(host, verb)
    node = change.fresh_node(host.node_name)
    if node and node.ready and not host.wiped:
        change.notes.append(
            f"Node {node.name} is still Ready, and kubeadm refuses to join under its name while it is; "
            "wait until it is NotReady, or lock and reinstall the host"
        )
    change.put(_awaiting(change, host, node))
    change.log("join-config", host)
    change.goal = TokenReady(host.id)
    return f"{verb} {host.name}"


def _awaiting(change: Change, host: Host, node: Node | None) -> Host:
    until = change.now + timedelta(seconds=change.conf.lifecycle.join_limit)
    return join.awaiting(host, None if host.wiped else node, until, change.world.random)


def _start_drain(
    change: Change,
    host: Host,
    *,
    force: bool,
    unsafe: bool,
    powered_off: bool = False,
    then_delete: bool = False,
) -> Host:
    lifecycle.after(host.name, host.state, Trigger.LOCK)
    node = change.fresh_node(host.node_name) if powered_off else change.last_seen_node(host)
    if powered_off and node and node.ready:
        raise Refused(
            f"cannot lock {host.name} as powered off: its Node is Ready, and the out-of-service taint "
            "would detach volumes that are in use; power it off, and wait until it is NotReady"
        )
    if not unsafe:
        hosts = change.inventory.hosts.values()
        availability.check_lock(host, hosts, change.conf.lifecycle.max_unavailable)
    binding.check_not_last_member(change, host, force)

    # A second lock can only add to the first.
    earlier = host.drain or Drain(change.now, again=host.state is State.LOCKED)
    terms = replace(
        Drain.starting(change.now, change.conf.lifecycle.drain_deadline),
        force=force or earlier.force,
        powered_off=powered_off or earlier.powered_off,
        then_delete=then_delete or earlier.then_delete,
        again=earlier.again,
    )
    flags = {"--force": force, "--powered-off": powered_off, "--unsafe": unsafe, "to delete it": then_delete}
    note = " ".join(flag for flag, given in flags.items() if given)
    host = change.move(join.revoked(host), Trigger.LOCK, note, drain=terms)
    if powered_off and (node is None or node.value(OUT_OF_SERVICE) is None or OUT_OF_SERVICE in host.entries):
        host = set_entries(change, host, {OUT_OF_SERVICE: "nodeshutdown"}, overwrite=True)
    if change.dry_run and node:
        plan = drain.plan(change.read(drain.ListPods(node.name)), terms, node.ready, change.now)
        namespaces = sorted({pod.namespace for pod in plan.evict})
        budgets = [budget for name in namespaces for budget in change.read(drain.ListBudgets(name))]
        change.notes += drain.preview(plan, budgets, terms.force)
    return host


def _undisputed(change: Change, reference: str, verb: str) -> Host:
    host = change.host(reference)
    if host.conflict:
        raise Refused(
            f"cannot {verb} {host.name}: it is in conflict, because {host.conflict}; "
            f"'host adopt {host.name} --take-over' ends that"
        )
    return host


def _locked_if_absent(change: Change, host: Host) -> Host:
    """The fresh read also finds a Node that has replaced the drained one, and so is drained in its turn."""
    if change.fresh_node(host.node_name) is None and lifecycle.allows(host.state, Trigger.NODE_ABSENT):
        return change.move(host, Trigger.NODE_ABSENT, drain=None, drained_uid=None)
    return host


def _mind_etcd(change: Change, host: Host, verb: str, *, unsafe: bool) -> None:
    if not host.control_plane or host.node_uid is None:
        return
    advice = "its etcd member must be removed, with 'etcdctl member remove'"
    if not unsafe:
        raise Refused(f"cannot {verb} {host.name} without --unsafe: it is a control-plane host, and {advice}")
    change.notes.append(f"{host.name} is a control-plane host: {advice}")


def _nameless(host: Host, verb: str) -> Refused:
    return Refused(f"cannot {verb} {host.name}: it has no Node name; give it one with 'host update'")
