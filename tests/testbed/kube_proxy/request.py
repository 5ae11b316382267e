"""A recorded request, and a way to match requests."""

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
    # This is None until there is an answer, and stays so if the request is dropped or the server is down.
    status: int | None = None
    arrived: float = dataclasses.field(default_factory=time.monotonic, repr=False)

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    @property
    def verb(self):
        """The HTTP method, or "WATCH" for a watch, or "GET" for the dry run that reads a join token."""
        if self.method == "DELETE" and "/secrets/" in self.path and "dryRun" in self.query:
            return "GET"
        return "WATCH" if self.query.get("watch", "").lower() in ("1", "true") else self.method


def matcher(verb, path):
    """Return a predicate for requests.

    `verb` may be "*". `path` is a regular expression to search for, or a function of the request.
    """

    def matches(request):
        if verb not in ("*", request.verb):
            return False
        return bool(path(request) if callable(path) else re.search(path, request.path))

    return matches
