"""How large a request's body may be. The server asks before it reads one, so it goes by the path alone."""

from conductor.model import limits

_TAKE_AN_INVENTORY = ("/api/v1/inventory/apply", "/api/v1/inventory/diff")


def limit(path: str, usual: int) -> int:
    return max(usual, limits.INVENTORY_BYTES) if path.rstrip("/") in _TAKE_AN_INVENTORY else usual
