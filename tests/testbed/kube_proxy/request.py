"""The record of a request, and the way to pick some out."""

import dataclasses
import json
import re
import time
from email.message import Message


@dataclasses.dataclass(eq=False)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: Message = dataclasses.field(repr=False)
    body: bytes
    # None until there is an answer, and for ever if the request was dropped or the server is down.
    status: int | None = None
    arrived: float = dataclasses.field(default_factory=time.monotonic, repr=False)

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    @property
    def verb(self):
        """The method, except that a watch is "WATCH": a test hardly ever means a list and a watch alike."""
        return "WATCH" if self.query.get("watch", "").lower() in ("1", "true") else self.method


def matcher(verb, path):
    """`verb` may be "*". `path` is a regular expression to search for, or a function of the request."""

    def matches(request):
        if verb not in ("*", request.verb):
            return False
        return bool(path(request) if callable(path) else re.search(path, request.path))

    return matches
