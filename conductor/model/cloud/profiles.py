"""Plans an instance profile: a policy, a role that has the policy, and the profile that holds the role."""

from datetime import datetime

from conductor.model.cloud import aws, plans
from conductor.model.cloud.ledger import ManagedResource, ProfileSpec
from conductor.model.cloud.plans import DONE, CloudPlan, send
from conductor.model.cloud.requests import Write
from conductor.model.cloud.resources import IamRole, InstanceProfile, Snapshot
from conductor.model.owner_tags import Part


def plan(managed: ManagedResource, spec: ProfileSpec, snapshot: Snapshot, now: datetime) -> CloudPlan:
    """Return the next step in creating an instance profile.

    IAM names are unique, so there can be no duplicates. An entity of someone else's that has the name is
    never taken over.
    """

    def create(request: Write) -> CloudPlan:
        return plans.create(managed, request, now)

    scope, kept = snapshot.scope, managed.parts_to_keep(snapshot)
    policy, role, profile = (kept.get(part) for part in (Part.POLICY, Part.ROLE, Part.INSTANCE_PROFILE))
    if policy is None:
        return create(aws.CreatePolicy(scope, Part.POLICY, managed.title, managed.mark, spec.policy))
    if not isinstance(role, IamRole):
        return create(aws.CreateRole(scope, Part.ROLE, managed.title, managed.mark))
    if policy.id not in role.attached:
        return send(aws.AttachPolicy(scope, role.part, role.name, policy.id))
    if not isinstance(profile, InstanceProfile):
        return create(aws.CreateInstanceProfile(scope, Part.INSTANCE_PROFILE, managed.title, managed.mark))
    if role.name not in profile.roles:
        return send(aws.AddRole(scope, profile.part, profile.name, role.name))
    return DONE
