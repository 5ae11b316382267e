"""The size limit of a request's body, and the encoding of a reply's."""

import json

import msgspec

from conductor.model import limits
from conductor.model.text import escape_invisible

_INVENTORY_PATHS = ("/api/v1/inventory/apply", "/api/v1/inventory/diff")


def limit(path: str, default: int) -> int:
    """Return the size limit. It depends only on the path, so it is known before the body is read."""
    return max(default, limits.INVENTORY_BYTES) if path.rstrip("/") in _INVENTORY_PATHS else default


def as_json(record: object) -> bytes:
    """Return JSON that is safe to print, as curl does."""
    data = msgspec.json.encode(record)
    return (
        data
        if data.isascii()
        else escape_invisible(data.decode(), lambda char: json.dumps(char)[1:-1]).encode()
    )
