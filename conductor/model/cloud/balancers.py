"""Plans the load balancer for the cluster's API. One plan creates it, repairs it and updates its members."""

from collections.abc import Iterable
from datetime import datetime

from conductor.model.cloud import openstack, plans, resources, teardown
from conductor.model.cloud.ledger import BalancerSpec, ManagedResource
from conductor.model.cloud.plans import DONE, CloudPlan, report, send
from conductor.model.cloud.requests import Write
from conductor.model.conditions import cloud as conditions
from conductor.model.owner_tags import Part
from conductor.model.records import replace


def list_request(managed: ManagedResource, spec: BalancerSpec) -> openstack.SnapshotProject:
    """Return the request that lists a load balancer's parts and its members' ports."""
    addresses = tuple(member.address for member in managed.members)
    return openstack.SnapshotProject(managed.scope, managed.id, spec.place.network_id, addresses)


def plan(
    managed: ManagedResource, spec: BalancerSpec, snapshot: resources.Snapshot, now: datetime
) -> CloudPlan:
    """Return the next steps that bring a load balancer towards its spec."""
    if managed.unmarked(snapshot):
        return teardown.block_on_lost_tags(managed, snapshot)
    return _Builder(managed, spec, snapshot, now).plan()


class _Builder:
    def __init__(
        self, managed: ManagedResource, spec: BalancerSpec, snapshot: resources.Snapshot, now: datetime
    ) -> None:
        self.managed, self.spec, self.snapshot, self.now = managed, spec, snapshot, now
        self.scope, self.mark = snapshot.scope, managed.mark
        self.name = f"{managed.mark.cluster}-{managed.title}"
        self.kept = managed.parts_to_keep(snapshot)

    def plan(self) -> CloudPlan:
        duplicates = [each for each in self.snapshot.owned_by(self.mark) if each not in self.kept.values()]
        # The groups come first, so that a new member can be reached by the time that it is in the pool.
        return self._member_group() + self._balancer() + teardown.remove(duplicates, self.snapshot)

    def _create(self, request: Write) -> CloudPlan:
        return plans.create(self.managed, request, self.now)

    def _balancer(self) -> CloudPlan:
        balancer, place = self.kept.get(Part.BALANCER), self.spec.place
        if not isinstance(balancer, resources.Balancer):
            # Certificates and kubeconfigs name the address, so a replacement asks for the same one.
            create = openstack.CreateBalancer(
                self.scope, Part.BALANCER, self.name, self.mark, place.subnet_id
            )
            return self._create(replace(create, address=self.managed.address))
        await_active = openstack.AwaitBalancer(self.scope, balancer.id, expected=resources.ACTIVE)
        if resources.is_pending(balancer.status):
            return send(await_active)
        if balancer.status != resources.ACTIVE or balancer.port_id is None:
            return report(
                conditions.BALANCER_BROKEN(balancer, status=balancer.status, name=self.managed.title)
            )
        network_plan = self._vip_group(balancer.port_id) + self._floating_ip(balancer.port_id)
        if change := self._next_change(balancer):
            return network_plan + send(change, await_active)
        broken = (each for each in (*balancer.listeners, *balancer.pools) if each.status == resources.ERROR)
        return network_plan + report(*map(conditions.PART_BROKEN, broken))

    def _next_change(self, balancer: resources.Balancer) -> Write | None:
        """Return the next change to the listener or the pool. Octavia accepts only one change at a time."""
        scope, spec, mark = self.scope, self.spec, self.mark
        if not balancer.listeners:
            return openstack.CreateListener(
                scope, Part.LISTENER, self.name, mark, balancer.id, spec.port, spec.allow
            )
        listener = balancer.listeners[0]
        if not balancer.pools:
            return openstack.CreatePool(scope, Part.POOL, self.name, mark, listener.id)
        pool = balancer.pools[0]
        if (listener.pool_id, listener.allow) != (pool.id, spec.allow):
            return openstack.UpdateListener(scope, Part.LISTENER, listener.id, pool.id, spec.allow)
        if pool.monitor_id is None:
            return openstack.CreateMonitor(scope, Part.MONITOR, self.name, mark, pool.id)
        wanted = {(member.address, spec.port) for member in self.managed.members}
        if {(backend.address, backend.port) for backend in pool.backends} != wanted:
            return openstack.SetMembers(scope, Part.POOL, pool.id, self.managed.members, spec.port)
        return None

    def _floating_ip(self, vip: str) -> CloudPlan:
        floating, network = self.kept.get(Part.FLOATING_IP), self.spec.place.floating_network_id
        if network is None:
            return DONE
        if not isinstance(floating, resources.FloatingIp):
            return self._create(
                openstack.CreateFloatingIp(self.scope, Part.FLOATING_IP, self.name, self.mark, network, vip)
            )
        if floating.port_id is None:
            return send(openstack.AttachFloatingIp(self.scope, floating.part, floating.id, vip))
        if floating.port_id != vip:
            return report(conditions.FLOATING_IP_MOVED(floating, port=floating.port_id))
        return DONE

    def _vip_group(self, vip: str) -> CloudPlan:
        group = self.kept.get(Part.VIP_GROUP)
        if not isinstance(group, resources.SecurityGroup):
            return self._create_group(Part.VIP_GROUP, "vip")
        everyone = "::/0" if ":" in self.spec.place.cidr else "0.0.0.0/0"
        steps = self._rules(group, self.spec.allow or [everyone])
        if any(
            port.id == vip and port.secured and group.id not in port.groups for port in self.snapshot.ports
        ):
            steps.append(openstack.AttachGroup(self.scope, group.part, group.id, vip, alone=True))
        return send(*steps)

    def _member_group(self) -> CloudPlan:
        group = self.kept.get(Part.MEMBER_GROUP)
        if not isinstance(group, resources.SecurityGroup):
            return self._create_group(Part.MEMBER_GROUP, "members")
        members = {member.address for member in self.managed.members}
        pooled = members | {member.address for member in self.managed.leaving}
        plan = send(*self._rules(group, [self.spec.place.cidr]))
        for port in self.snapshot.ports:
            if group.id in port.groups and pooled.isdisjoint(port.addresses):
                plan += send(openstack.DetachGroup(self.scope, group.part, group.id, port.id))
            elif group.id not in port.groups and port.secured and not members.isdisjoint(port.addresses):
                plan += send(openstack.AttachGroup(self.scope, group.part, group.id, port.id))
        return plan

    def _create_group(self, part: Part, suffix: str) -> CloudPlan:
        return self._create(openstack.CreateGroup(self.scope, part, f"{self.name}-{suffix}", self.mark))

    def _rules(self, group: resources.SecurityGroup, cidrs: Iterable[str]) -> list[Write]:
        missing = {resources.IngressRule(cidr, self.spec.port) for cidr in cidrs} - group.rules
        return [openstack.AddRule(self.scope, group.part, group.id, rule) for rule in sorted(missing)]
