"""Requests to AWS. Deleting something that is already gone counts as success."""

from conductor.model.cloud.requests import CloudRequest, Write
from conductor.model.cloud.resources import Snapshot
from conductor.model.conditions import cloud as conditions
from conductor.model.owner_tags import CloudScope, OwnerTag, System


class FindAccount(CloudRequest[CloudScope], frozen=True):
    """Returns the account's IAM scope, which has no region."""

    system = System.AWS


class SnapshotAccount(CloudRequest[Snapshot], frozen=True):
    """Lists the IAM entities that have an owner tag. If `row` is set, lists only that resource's."""

    system = System.AWS

    row: str | None = None

    def __str__(self) -> str:
        return "list the AWS account"


class _Write(Write, frozen=True):
    system = System.AWS


class _Create(_Write, frozen=True):
    mark: OwnerTag

    verb = "create"
    creates = True
    blocked_as = conditions.PROFILE_NOT_CREATED


class CreatePolicy(_Create, frozen=True):
    document: str


class CreateRole(_Create, frozen=True):
    """Creates a role that EC2 may assume."""


class CreateInstanceProfile(_Create, frozen=True):
    pass


class _Link(_Write, frozen=True):
    other: str

    def __str__(self) -> str:
        return f"{self.verb.format(self.other)} {self.part} {self.target}"


class AttachPolicy(_Link, frozen=True):
    verb = "attach policy {} to"


class DetachPolicy(_Link, frozen=True):
    verb = "detach policy {} from"


class AddRole(_Link, frozen=True):
    verb = "add role {} to"


class RemoveRole(_Link, frozen=True):
    verb = "remove role {} from"


class DeleteInlinePolicy(_Link, frozen=True):
    verb = "delete inline policy {} of"


class DeletePolicyVersion(_Link, frozen=True):
    verb = "delete version {} of"


class DeleteEntity(_Write, frozen=True):
    """Deletes an IAM entity. IAM deletes only by name, so the entity's owner tag is checked first."""

    mark: OwnerTag

    verb = "delete"
    blocked_as = conditions.ENTITY_IN_USE


REMOVALS = (DetachPolicy, RemoveRole, DeleteInlinePolicy, DeletePolicyVersion, DeleteEntity)
