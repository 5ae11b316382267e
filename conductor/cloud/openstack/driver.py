"""Carries out requests to OpenStack."""

from typing import Any

from conductor.cloud.openstack import power
from conductor.cloud.openstack.project import Json, Project
from conductor.cloud.openstack.snapshot import SnapshotReader
from conductor.model.cloud import openstack
from conductor.model.cloud.ledger import Place
from conductor.model.cloud.requests import CloudRequest, InstanceList, InstanceStatus, Write
from conductor.model.power.requests import GetServerPower, SetServerPower
from conductor.model.requests import Failure, FailureKind
from conductor.model.text import listed, quoted

# A dead API server is out of the pool within a quarter of a minute.
_MONITOR = {"type": "TCP", "delay": 5, "timeout": 4, "max_retries": 2, "max_retries_down": 3}


class OpenStack:
    def __init__(self, cloud: str | None, timeout: float) -> None:
        self._project = Project(cloud, timeout)
        self.scope = self._project.scope

    def perform(self, request: CloudRequest[Any]) -> Any:
        match request:
            case openstack.SnapshotProject():
                return SnapshotReader(self._project, request).snapshot()
            case openstack.FindPlace():
                return self._place(request)
            case openstack.AwaitBalancer():
                found = self._project.octavia.find(f"/lbaas/loadbalancers/{request.id}", "loadbalancer")
                return found and found["provisioning_status"]
            case openstack.GetServer():
                return self._machine(self._project.nova.find(f"/servers/{request.id}", "server"))
            case openstack.ListServers():
                servers = self._project.nova.list_all("/servers/detail", key="servers")
                by_id = {each["id"]: machine for each in servers if (machine := self._machine(each))}
                return InstanceList(self.scope, by_id)
            case openstack.DeleteServer():
                return self._project.nova.delete(f"/servers/{request.target}")
            case GetServerPower():
                return power.read(self._project, request.id)
            case SetServerPower():
                return power.send(self._project, request)
            case Write() if request.part in openstack.OCTAVIA_PARTS:
                return self._change_octavia(request)
        return self._change_neutron(request)

    def _change_octavia(self, request: Write) -> None:
        octavia = self._project.octavia

        def create(kind: str, **fields: Any) -> None:
            octavia.call("POST", f"/lbaas/{kind}s", json={kind: {"name": request.target, **fields}})

        match request:
            case openstack.CreateBalancer(address=address):
                same = {"vip_address": address} if address else {}
                create(
                    "loadbalancer", description=request.description, vip_subnet_id=request.subnet_id, **same
                )
            case openstack.CreateListener(allow=allow):
                create(
                    "listener",
                    description=request.description,
                    loadbalancer_id=request.parent_id,
                    protocol="TCP",
                    protocol_port=request.port,
                    **({"allowed_cidrs": sorted(allow)} if allow else {}),
                )
            case openstack.CreatePool():
                create(
                    "pool",
                    description=request.description,
                    listener_id=request.parent_id,
                    protocol="TCP",
                    lb_algorithm="ROUND_ROBIN",
                )
            case openstack.CreateMonitor():
                create("healthmonitor", pool_id=request.parent_id, **_MONITOR)
            case openstack.UpdateListener():
                fields = {"default_pool_id": request.pool_id, "allowed_cidrs": sorted(request.allow) or None}
                octavia.call("PUT", f"/lbaas/listeners/{request.target}", json={"listener": fields})
            case openstack.SetMembers():
                members = [
                    {"name": member.name, "address": member.address, "protocol_port": request.port}
                    for member in request.members
                ]
                octavia.call("PUT", f"/lbaas/pools/{request.target}/members", json={"members": members})
            case openstack.DeleteBalancer():
                octavia.delete(f"/lbaas/loadbalancers/{request.target}", cascade="true")
            case _:
                raise NotImplementedError(request)

    def _change_neutron(self, request: CloudRequest[Any]) -> None:
        neutron = self._project.neutron

        def create(kind: str, **fields: Any) -> None:
            neutron.call("POST", f"/{kind.replace('_', '-')}s", json={kind: fields})

        match request:
            case openstack.CreateGroup():
                create("security_group", name=request.target, description=request.description)
            case openstack.AddRule(rule=rule):
                create(
                    "security_group_rule",
                    security_group_id=request.target,
                    direction="ingress",
                    ethertype="IPv6" if ":" in rule.cidr else "IPv4",
                    protocol="tcp",
                    port_range_min=rule.port,
                    port_range_max=rule.port,
                    remote_ip_prefix=rule.cidr,
                )
            case openstack.CreateFloatingIp():
                create(
                    "floatingip",
                    description=request.description,
                    floating_network_id=request.network_id,
                    port_id=request.port_id,
                )
            case openstack.AttachFloatingIp():
                body = {"floatingip": {"port_id": request.port_id}}
                neutron.call("PUT", f"/floatingips/{request.target}", json=body)
            case openstack.AttachGroup() | openstack.DetachGroup():
                self._update_port_groups(request)
            case openstack.DeleteFloatingIp():
                neutron.delete(f"/floatingips/{request.target}")
            case openstack.DeleteGroup():
                neutron.delete(f"/security-groups/{request.target}")
            case _:
                raise NotImplementedError(request)

    def _update_port_groups(self, request: openstack.AttachGroup | openstack.DetachGroup) -> None:
        """Attach or detach one security group, leaving the port's other groups to its owner.

        The update is conditional, so it fails if someone has changed the port since we read it.
        """
        neutron, path = self._project.neutron, f"/ports/{request.port_id}"
        if (port := neutron.find(path, "port")) is None:
            return
        groups = [group for group in port["security_groups"] if group != request.target]
        if isinstance(request, openstack.AttachGroup):
            groups = [request.target] if request.alone else [*groups, request.target]
        unchanged = {"If-Match": f"revision_number={port['revision_number']}"}
        neutron.call("PUT", path, json={"port": {"security_groups": groups}}, headers=unchanged)

    def _place(self, request: openstack.FindPlace) -> Place:
        if not self._project.has_octavia:
            raise Failure(f"the catalog has no load-balancer service (Octavia) for {self.scope}", 400)
        subnet = self._find_one("subnet", request.subnet)
        floating = None
        if request.floating_network is not None:
            floating = self._find_one("network", request.floating_network)
            if not floating.get("router:external"):
                raise Failure(f"network {quoted(request.floating_network)} is not an external one", 400)
        return Place(
            self.scope,
            subnet["id"],
            subnet["network_id"],
            subnet["cidr"],
            floating["id"] if floating else None,
        )

    def _find_one(self, kind: str, reference: str) -> Json:
        neutron = self._project.neutron
        found = neutron.list_all(f"/{kind}s", id=reference) or neutron.list_all(f"/{kind}s", name=reference)
        if not found:
            raise Failure(f"{self.scope} has no {kind} {quoted(reference)}; give its name or id", 404)
        if len(found) > 1:
            ids = listed([each["id"] for each in found])
            raise Failure(
                f"more than one {kind} is named {quoted(reference)}; give the id of one: {ids}", 409
            )
        return found[0]

    def _machine(self, server: Json | None) -> InstanceStatus | None:
        # Nova still shows a destroyed server while it cleans up, and a soft-deleted one until it is purged.
        if server is None or server["status"] in ("DELETED", "SOFT_DELETED"):
            return None
        if server["tenant_id"] != self.scope.account:
            raise Failure(
                f"server {server['id']} is in project {server['tenant_id']}, not in {self.scope}",
                kind=FailureKind.MISCONFIGURED,
            )
        return InstanceStatus(
            self.scope, server["name"], server["status"], server.get("OS-EXT-STS:task_state") == "deleting"
        )
