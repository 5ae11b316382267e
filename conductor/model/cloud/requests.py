"""The base classes of requests to OpenStack and to AWS."""

from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from conductor.model.cloud.owner_tags import CloudScope, Part
from conductor.model.requests import Request

T = TypeVar("T", covariant=True)

# These are our own statuses for requests that were never sent. Like any 4xx, they mean that nothing was done.
MISCONFIGURED = 498
WRONG_SCOPE = 499


class CloudRequest(Request[T], Generic[T], frozen=True):
    """A request to a cloud.

    It fails without being sent if the credentials are for another scope than `scope`. None accepts any scope.
    """

    scope: CloudScope | None

    creates: ClassVar[bool] = False  # True if it creates a resource that could be leaked or duplicated.
    retry_on_conflict: ClassVar[bool] = False  # True if a 409 means "not yet", and is worth a retry.

    @property
    def advice(self) -> str:
        """The advice to give the operator when the cloud keeps refusing this request."""
        return "check the cloud and the conductor's credentials"


class Write(CloudRequest[None], frozen=True):
    part: Part
    target: str  # This is the id of what is changed, or the name of what is created.

    verb: ClassVar[str]

    def __str__(self) -> str:
        return f"{self.verb} {self.part} {self.target}"

    @property
    def writes(self) -> str:
        return f"{self.system}/{self.part}/{self.target}"

    @property
    def fails_if_object_busy(self) -> bool:
        return self.part is Part.INSTANCE

    @property
    def advice(self) -> str:
        return "clear the cause in the cloud, and the conductor will go on"


class InstanceStatus(Struct, frozen=True):
    """An OpenStack server or an EC2 instance that exists."""

    scope: CloudScope
    name: str
    status: str
    deleting: bool = False


class InstanceList(Struct, frozen=True):
    scope: CloudScope
    by_id: dict[str, InstanceStatus]
