"""The JSON shapes that all Kubernetes objects share. Fields that are not declared are never decoded."""

from datetime import datetime
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from conductor.model.requests import Failure

T = TypeVar("T")

NULL = Raw(b"null")


class Wire(Struct, rename="camel", gc=False):
    """The base of all API shapes. Go writes an empty list or map as null, so such fields must allow None."""


class ObjectIdentity(Wire):
    name: str
    uid: str
    # An empty or zero version would turn our preconditions off.
    resource_version: Annotated[str, Meta(pattern=r"^[1-9][0-9]*$")]

    @property
    def version(self) -> int:
        return int(self.resource_version)


class Metadata(ObjectIdentity):
    namespace: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    finalizers: tuple[str, ...] | None = None
    deletion_timestamp: datetime | None = None


class Identified(Wire):
    metadata: ObjectIdentity


class Object(Wire):
    """Any object. Its spec and status are decoded later, so that a fault in one spoils nothing else."""

    metadata: Metadata
    spec: Raw = NULL
    status: Raw = NULL


class StatusCondition(Wire):
    type: str = ""
    status: str = ""
    message: str = ""


class ListMeta(Wire):
    resource_version: str = ""
    cursor: str | None = msgspec.field(default=None, name="continue")


class ObjectList(Wire, Generic[T]):
    metadata: ListMeta
    items: list[T] | None  # Required, or any JSON object would pass for an empty list.


def decode(data: bytes | Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Failure(f"cannot read the API server's reply: {error}") from None


def decode_or_empty(data: bytes | Raw, shape: type[T]) -> T:
    """Decode a part that we can do without, or return `shape()` if it is malformed."""
    try:
        return decode(data, shape)
    except Failure:
        return shape()
