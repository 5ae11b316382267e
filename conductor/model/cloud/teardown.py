"""Plans the deletion of tagged resources, in an order that leaves nothing. It needs only a snapshot."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import groupby

from conductor.model.cloud import aws, openstack
from conductor.model.cloud.ledger import ManagedResource, SweepSpec
from conductor.model.cloud.owner_tags import Part, System
from conductor.model.cloud.plans import DONE, Plan, block, send, wait
from conductor.model.cloud.requests import Write
from conductor.model.cloud.resources import (
    ERROR,
    Balancer,
    FloatingIp,
    Group,
    InstanceProfile,
    Policy,
    Resource,
    Role,
    Snapshot,
    is_pending,
    only,
)
from conductor.model.errors import Refused
from conductor.model.hosts.host import Host
from conductor.model.reasons import Reason
from conductor.model.text import listed


def plan(managed: ManagedResource, snapshot: Snapshot, now: datetime) -> Plan:
    """Plan the deletion of a managed resource. It is done once no part is listed, or may still arrive."""
    found = snapshot.owned_by(managed.mark)
    coming = (awaiting(part) for part in managed.awaited if not managed.overdue(part, now))
    return remove(found, snapshot) + sum(coming, DONE) + block_on_lost_tags(managed, snapshot)


def plan_sweep(spec: SweepSpec, to_delete: Collection[Resource], snapshot: Snapshot) -> Plan:
    """Plan a sweep's deletions. Without `force`, a load balancer that is serving blocks its own deletion."""
    in_use = [] if spec.force else [each for each in only(Balancer, to_delete) if each.serving]
    spared = {balancer.mark.row for balancer in in_use}
    refusals = (block(serving_refusal(str(each), each.serving)) for each in in_use)
    return remove([each for each in to_delete if each.mark.row not in spared], snapshot) + sum(refusals, DONE)


def sweep_targets(
    spec: SweepSpec, snapshot: Snapshot, inventory: str, live_ids: Collection[str] = ()
) -> list[Resource]:
    """Return the inventory's resources that the sweep covers, except those of the `live_ids` records."""
    ours = snapshot.of_inventory(inventory)
    return [each for each in ours if each.mark.row not in live_ids and spec.covers(each)]


def remove(to_delete: Iterable[Resource], snapshot: Snapshot) -> Plan:
    remove_family = _remove_from_openstack if snapshot.scope.system is System.OPENSTACK else _remove_from_iam
    families = groupby(
        sorted(to_delete, key=lambda each: (each.mark.row, each.id)), lambda each: each.mark.row
    )
    return sum((remove_family(list(family), snapshot) for _, family in families), DONE)


def check_idle(to_delete: Iterable[Resource], force: bool) -> None:
    """Raise Refused if one of these load balancers has serving members, unless `force` is set."""
    for balancer in only(Balancer, to_delete):
        if balancer.serving and not force:
            raise Refused(serving_refusal(str(balancer), balancer.serving), Reason.MEMBERS_SERVING)


def purge_blocker(hosts: Iterable[Host]) -> str | None:
    """Return why no purge may run now, or None.

    A host in conflict means that another conductor, or a newer copy of this database, may be at work.
    """
    if disputed := [host.name for host in hosts if host.conflict]:
        return f"no purge runs while a host is in conflict ({listed(disputed)}); see 'host adopt --take-over'"
    return None


def serving_refusal(balancer: str, serving: Collection[str]) -> str:
    return f"{balancer} is serving {listed(serving)}, so deleting it cuts off the cluster's API; use --force"


def awaiting(part: Part) -> Plan:
    return wait(f"a {part} was asked for and is not listed yet; it may still arrive")


def block_on_lost_tags(managed: ManagedResource, snapshot: Snapshot) -> Plan:
    """Return a plan that is blocked by each part that has lost its owner tag."""
    return Plan(
        blocked=tuple(
            f"{part} {known} has lost its mark, so it is left alone; "
            f"set its description to '{managed.mark.description(part)}', or delete it by hand"
            for part, known in managed.unmarked(snapshot).items()
        )
    )


def _remove_from_openstack(family: list[Resource], snapshot: Snapshot) -> Plan:
    scope, balancers = snapshot.scope, only(Balancer, family)
    for balancer in balancers:
        if balancer.foreign_children:
            return block(
                f"{balancer} carries {listed(balancer.foreign_children)}, which we did not make "
                "and which would go with it; delete that, and the conductor will go on"
            )

    steps: list[Write | openstack.AwaitBalancer] = [
        openstack.DeleteFloatingIp(scope, each.part, each.id) for each in only(FloatingIp, family)
    ]
    for balancer in balancers:
        # Octavia refuses to delete a pending load balancer. Once it has settled, the next plan deletes it.
        if not is_pending(balancer.status):
            steps.append(openstack.DeleteBalancer(scope, balancer.part, balancer.id))
        steps.append(openstack.AwaitBalancer(scope, balancer.id, expected=None))
    for group in only(Group, family, Part.MEMBER_GROUP):
        steps += [openstack.DetachGroup(scope, group.part, group.id, p.id) for p in snapshot.ports_in(group)]
        steps.append(openstack.DeleteGroup(scope, group.part, group.id))
    # The VIP port is deleted with the load balancer. We attached this group to no other port, so we detach it
    # from none.
    vips = {balancer.port_id for balancer in balancers}
    for group in only(Group, family, Part.VIP_GROUP):
        foreign = tuple(port.id for port in snapshot.ports_in(group) if port.id not in vips)
        steps.append(openstack.DeleteGroup(scope, group.part, group.id, foreign))
    return sum((wait(f"{each} is in ERROR") for each in balancers if each.status == ERROR), send(*steps))


def _remove_from_iam(family: list[Resource], snapshot: Snapshot) -> Plan:
    scope = snapshot.scope

    def steps() -> Iterator[Write]:
        for profile in only(InstanceProfile, family):
            yield from (aws.RemoveRole(scope, profile.part, profile.name, role) for role in profile.roles)
            yield aws.DeleteEntity(scope, profile.part, profile.name, profile.mark)
        for role in only(Role, family):
            yield from (aws.DetachPolicy(scope, role.part, role.name, arn) for arn in role.attached)
            yield from (aws.DeleteInlinePolicy(scope, role.part, role.name, name) for name in role.inline)
            yield aws.DeleteEntity(scope, role.part, role.name, role.mark)
        for policy in only(Policy, family):
            yield from (
                aws.DeletePolicyVersion(scope, policy.part, policy.id, v) for v in policy.spare_versions
            )
            yield aws.DeleteEntity(scope, policy.part, policy.id, policy.mark)

    return send(*steps())
