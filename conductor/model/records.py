"""What all records share: a copy that mypy checks, and the base class of stored objects."""

from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

if TYPE_CHECKING:
    from dataclasses import replace  # mypy knows this one, and takes a Struct for a dataclass.
else:
    from msgspec.structs import replace  # noqa: TID251

__all__ = ["replace"]


class StoredObject(Struct, frozen=True, kw_only=True):
    """A record that is stored as JSON under its kind and its name, as Kubernetes stores its objects.

    A field that is added later needs a default, so that older records still decode. It needs no migration.
    """

    kind: ClassVar[str]

    name: str
