"""Copying a frozen record with some fields changed, so that mypy checks their names and types."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataclasses import replace  # mypy knows this one, and takes a Struct for a dataclass.
else:
    from msgspec.structs import replace  # noqa: TID251

__all__ = ["replace"]
