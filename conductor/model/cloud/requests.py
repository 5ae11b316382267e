"""What the requests to OpenStack and to AWS share, and those for instances, which both serve."""

from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from conductor.model.conditions import cloud as conditions
from conductor.model.conditions.condition import Condition, Template
from conductor.model.owner_tags import CloudScope, Part, System
from conductor.model.requests import Request

T = TypeVar("T", covariant=True)


class CloudRequest(Request[T], Generic[T], frozen=True):
    """A request to a cloud.

    It fails without being sent if the credentials are for another scope than `scope`. None accepts any scope.
    """

    scope: CloudScope | None

    creates: ClassVar[bool] = False  # True if it creates a resource that could be leaked or duplicated.
    retry_on_conflict: ClassVar[bool] = False  # True if a 409 means "not yet", and is worth a retry.
    blocked_as: ClassVar[Template] = conditions.READ_BLOCKED

    def blocked(self, cause: Condition) -> Condition:
        """Return the condition, with its advice, for when this request keeps getting nowhere."""
        return self.blocked_as(self, cause)


class AwaitStatus(CloudRequest[str | None], frozen=True):
    """Reads a resource's status, or None once it is gone. The chain goes on if it settles at `expected`."""

    id: str
    expected: str | None

    def pending(self, status: str | None) -> Condition | None:
        """Return what to wait for, or None if the status has settled."""
        raise NotImplementedError


class Write(CloudRequest[None], frozen=True):
    part: Part
    target: str  # The id of what is changed, or the name of what is created.

    verb: ClassVar[str]
    blocked_as = conditions.WRITE_BLOCKED

    def __str__(self) -> str:
        return f"{self.verb} {self.part} {self.target}"

    @property
    def writes(self) -> str:
        return f"{self.system}/{self.part}/{self.target}"


class InstanceStatus(Struct, frozen=True):
    """An OpenStack server or an EC2 instance that exists."""

    scope: CloudScope
    name: str
    status: str
    deleting: bool = False


class InstanceList(Struct, frozen=True):
    scope: CloudScope
    by_id: dict[str, InstanceStatus]


class ListInstances(CloudRequest[InstanceList], frozen=True):
    system: System


class GetInstance(CloudRequest[InstanceStatus | None], frozen=True):
    """Reads an instance. One that is terminated or soft-deleted counts as gone."""

    system: System
    id: str

    def __str__(self) -> str:
        return f"read {Part.INSTANCE} {self.id}"


class DeleteInstance(Write, frozen=True):
    system: System

    fails_if_object_busy = True

    def __str__(self) -> str:
        return f"{'terminate' if self.system is System.AWS else 'delete'} {self.part} {self.target}"
