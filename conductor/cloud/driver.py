"""The interface that each cloud's driver implements."""

from typing import Any, Protocol

from conductor.model.cloud.owner_tags import CloudScope
from conductor.model.cloud.requests import CloudRequest


class Driver(Protocol):
    """A thread-safe client for one cloud, which logs in when it is created."""

    scope: CloudScope

    def perform(self, request: CloudRequest[Any]) -> Any: ...
