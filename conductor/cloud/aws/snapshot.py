"""Lists the IAM entities that have an owner tag."""

from collections.abc import Iterator
from typing import Any

from conductor.model.cloud.resources import IamPolicy, IamRole, InstanceProfile, Resource
from conductor.model.owner_tags import OwnerTag, Part


def marked_entities(iam: Any, resource_id: str | None) -> Iterator[Resource]:
    def list_all(operation: str, key: str, **arguments: str) -> list[Any]:
        return [item for page in iam.get_paginator(operation).paginate(**arguments) for item in page[key]]

    def list_tagged(operation: str, key: str, **arguments: str) -> Iterator[tuple[Any, OwnerTag]]:
        for item in list_all(operation, key, PathPrefix="/kube-conductor/", **arguments):
            if (mark := OwnerTag.in_path(item["Path"])) and resource_id in (None, mark.row):
                yield item, mark

    for item, mark in list_tagged("list_instance_profiles", "InstanceProfiles"):
        name, roles = item["InstanceProfileName"], tuple(role["RoleName"] for role in item["Roles"])
        yield InstanceProfile(part=Part.INSTANCE_PROFILE, id=item["Arn"], name=name, mark=mark, roles=roles)
    for item, mark in list_tagged("list_roles", "Roles"):
        name = item["RoleName"]
        attached = list_all("list_attached_role_policies", "AttachedPolicies", RoleName=name)
        yield IamRole(
            part=Part.ROLE,
            id=item["Arn"],
            name=name,
            mark=mark,
            attached=tuple(policy["PolicyArn"] for policy in attached),
            inline=tuple(list_all("list_role_policies", "PolicyNames", RoleName=name)),
        )
    for item, mark in list_tagged("list_policies", "Policies", Scope="Local"):
        versions = list_all("list_policy_versions", "Versions", PolicyArn=item["Arn"])
        spare = tuple(version["VersionId"] for version in versions if not version["IsDefaultVersion"])
        yield IamPolicy(
            part=Part.POLICY, id=item["Arn"], name=item["PolicyName"], mark=mark, spare_versions=spare
        )
