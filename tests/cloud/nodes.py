"""Nodes with what a cloud controller would have given them."""

from conductor.model.kubernetes.nodes import CONTROL_PLANE_LABELS


def add_control_plane(cluster, name, address, **labels):
    cluster.add_node(name, labels={CONTROL_PLANE_LABELS[0]: "", **labels})
    set_address(cluster, name, address)


def set_address(cluster, name, address):
    addresses = [{"type": "InternalIP", "address": address}]
    cluster.patch(f"/api/v1/nodes/{name}/status", {"status": {"addresses": addresses}})


def add_worker(cluster, name, provider_id):
    cluster.add_node(name)
    cluster.patch_node(name, {"spec": {"providerID": provider_id}})
