"""What has changed and must be looked at again."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Agenda(Generic[K]):
    """Keys in order of arrival, each only once. A reviewer sees the state, not the change."""

    def __init__(self) -> None:
        self._keys: dict[K, None] = {}
        self._reviewers: list[Callable[[K], None]] = []

    def __bool__(self) -> bool:
        return bool(self._keys)

    def subscribe(self, reviewer: Callable[[K], None]) -> None:
        self._reviewers.append(reviewer)

    def add(self, key: K) -> None:
        self._keys[key] = None

    def work_off(self) -> None:
        keys, self._keys = self._keys, {}
        for key in keys:
            for reviewer in self._reviewers:
                reviewer(key)
