"""What kubelets, controllers and other people do to the cluster.

Each action returns a description, or None.
"""

from conductor.model.kubernetes.nodes import Taint
from conductor.model.labels.stamps import STAMP
from conductor.model.lifecycle.join import CreateToken
from conductor.model.machines import FINALIZER
from tests.simulation.operators import ANNOTATIONS, LABELS
from tests.simulation.promises import stored
from tests.simulation.promises.consent import DELETE

THEIR_FINALIZER = "example.org/theirs"
_PODS = (
    {},
    {"labels": {"app": "db"}},
    {"labels": {"app": "db"}, "controller": "StatefulSet"},
    {"controller": None},
    {"controller": "DaemonSet"},
    {"controller": "Node", "mirror": True},
    {"local_storage": True},
    {"finished": True, "running": False},
)


def _pick(random, items):
    return random.choice(list(items.values())) if items else None


def edit_node(simulation, random):
    if node := _pick(random, simulation.cluster.nodes):
        value, key = random.choice((None, None, "1", "x")), random.choice(("t", "theirs"))
        others = tuple(taint for taint in node.taints if taint.key != key)
        edit = random.choice(
            (
                {"labels": {random.choice((*LABELS, "theirs")): value}},
                {"labels": {random.choice(LABELS): value}},
                {"annotations": {random.choice((*ANNOTATIONS, "theirs")): value}},
                {"taints": (*others, Taint(key, "NoSchedule", value)) if value else others},
                {"cordoned": not node.cordoned},
                {"ready": not node.ready},
            )
        )
        simulation.cluster.edit_node(node.name, **edit)
        return f"edits Node {node.name}: {edit}"
    return None


def change_stamp(simulation, random):
    if node := _pick(random, simulation.cluster.nodes):
        stamp = random.choice((None, None, "theirs:first:1"))
        simulation.cluster.edit_node(node.name, annotations={STAMP: stamp})
        return f"sets the stamp of {node.name} to {stamp}"
    return None


def replace_node(simulation, random):
    """Delete a Node. Sometimes register it again as a kubelet would, or recreate it from an old manifest."""
    cluster, name = simulation.cluster, random.choice(simulation.names)
    how = random.choice(("deletes", "registers", "registers", "copies"))
    copies = [edit.after for edit in cluster.edits if edit.kind == "nodes" and edit.after]
    copies = [node for node in copies if node.name == name]
    cluster.delete_node(name)
    if how == "copies" and copies:
        old = random.choice(copies)
        fields = {field: getattr(old, field) for field in ("labels", "annotations", "taints", "cordoned")}
        return f"makes {name} anew from version {old.version}: {simulation.add_node(name, **fields).uid}"
    if how == "deletes":
        return f"deletes Node {name}"
    return f"registers Node {name}: {simulation.add_node(name).uid}"


def join(simulation, random):
    """Join a machine, with the token that `join-config` would print."""
    host = _pick(random, {k: host for k, host in stored.hosts(simulation.database).items() if host.join})
    return host and join_host(simulation, host)


def join_host(simulation, host):
    cluster = simulation.cluster
    token = cluster.tokens.get(host.join["token_id"]) if host.join["checked"] else None
    if not token or token.owner != host.uuid or token.expires_at <= simulation.now():
        return None
    simulation.consent.end(host.name, DELETE)
    if node := cluster.nodes.get(host.name):
        cluster.edit_node(host.name, ready=True, boot_id=f"{node.boot_id}'")
    else:
        simulation.add_node(host.name)
    return f"joins {host.name}"


def run_pods(simulation, random):
    cluster, name = simulation.cluster, random.choice(("p1", "p2", "p3"))
    for each in list(cluster.pods.values()):
        if each.pod.deletion_timestamp or each.name == name:
            cluster.finish_pod(each.name)
    node = _pick(random, {key: node for key, node in cluster.nodes.items() if not node.cordoned})
    if node:
        cluster.add_pod(name, node.name, **(kind := random.choice(_PODS)))
    return "finishes pods" + (f", and starts {name} on {node.name}: {kind}" if node else "")


def change_budget(simulation, random):
    name = random.choice(("one", "one", "two"))
    if simulation.cluster.budgets.pop(name, None):
        return f"deletes budget {name}"
    simulation.cluster.add_budget(name, {"app": "db"}, random.choice((1, 2)))
    return f"adds budget {name}"


def change_token(simulation, random):
    cluster = simulation.cluster
    coming = [each.request.id for each in simulation.in_flight if isinstance(each.request, CreateToken)]
    if not (token_ids := [*cluster.tokens, *coming]):
        return None
    cluster.delete_token(token_id := random.choice(token_ids))
    if random.random() < 0.5:
        return f"deletes token {token_id}"
    cluster.add_token(token_id)
    return f"makes a token of its own with the id {token_id}"


def change_machine(simulation, random):
    cluster, name = simulation.cluster, random.choice(simulation.names)
    machine = cluster.machines.get(name)
    if machine is None:
        return cluster.crd == "served" and cluster.add_machine(name) and f"makes Machine {name}"
    if random.random() < 0.5:
        simulation.ownership.deleted_machines.add(machine.view.host_uuid)
        cluster.delete_machine(name)
        return f"deletes Machine {name}"
    finalizers = random.choice(((), (FINALIZER,), (FINALIZER, THEIR_FINALIZER)))
    if not machine.stamp:
        finalizers = (THEIR_FINALIZER,)
    if machine.terminating:
        finalizers = tuple(each for each in finalizers if each in machine.finalizers)
    cluster.edit_machine(name, finalizers=finalizers)
    return f"sets the finalizers of Machine {name} to {finalizers}"


def change_crd(simulation, _random):
    cluster = simulation.cluster
    if cluster.crd == "terminating":
        return None
    (cluster.install_crd if cluster.crd == "absent" else cluster.delete_crd)()
    return f"changes the Machine definition to {cluster.crd}"


def finish_terminating_pods(cluster):
    """Remove the terminating pods. A pod with a `controller_uid` is replaced on the same Node."""
    for each in list(cluster.pods.values()):
        if each.pod.deletion_timestamp:
            cluster.finish_pod(each.name)
            if each.pod.controller_uid and each.node_name in cluster.nodes:
                fields = {name: getattr(each.pod, name) for name in ("controller_uid", "tolerates_cordon")}
                cluster.add_pod(f"{each.name}'", each.node_name, **fields)


def detach_volumes(cluster):
    for name, node in list(cluster.nodes.items()):
        used = {
            claim for each in cluster.pods.values() if each.node_name == name for claim in each.pod.claims
        }
        cluster.edit_node(
            name, volumes_attached=tuple(each for each in node.volumes_attached if each in used)
        )


def renew_leases(cluster):
    for name in cluster.leases:
        if name in cluster.nodes and cluster.nodes[name].ready:
            cluster.renew_lease(name)


def remove_obstacles(simulation):
    """Do everything that an operation may be waiting for other people or controllers to do."""
    cluster = simulation.cluster
    cluster.budgets.clear()
    cluster.refused_label = cluster.eviction_webhook = None
    finish_terminating_pods(cluster)
    for each in list(cluster.pods.values()):
        if each.pod.controller is None or each.pod.local_storage:
            cluster.finish_pod(each.name)
    detach_volumes(cluster)
    renew_leases(cluster)
    for machine in list(cluster.machines.values()):
        cluster.edit_machine(machine.name, finalizers=tuple({FINALIZER} & set(machine.finalizers)))
    for host in stored.hosts(simulation.database).values():
        node = cluster.nodes.get(host.name)
        if host.state == "unlocking" and node and not host.awaiting_install:
            cluster.edit_node(host.name, ready=True)
        elif host.state == "unlocking" and host.join:
            join_host(simulation, host)
        elif host.state == "unlocking" and "--control-plane" in host.waiting_for and not node:
            simulation.add_node(host.name)


ACTIONS = {
    edit_node: 4,
    change_stamp: 0.7,
    replace_node: 2.5,
    join: 2,
    run_pods: 3,
    change_budget: 0.7,
    change_token: 1,
    change_machine: 1.5,
    change_crd: 0.5,
}
