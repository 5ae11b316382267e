"""Answering the requests by which open pages refresh themselves. Viewers of one page share one rendering."""

import hashlib
import threading
import time
from collections.abc import Callable
from datetime import datetime

import falcon
from msgspec import Struct

from api.exchange import Exchange
from api.pages import rendering
from conductor import clock
from conductor.model.records import replace
from conductor.model.rollouts.views import Viewer

# A rendering is reused for this many times the CPU time that it took, within these limits in seconds.
_LIFETIME_PER_COST, _SHORTEST_LIFETIME, _LONGEST_LIFETIME = 15, 0.4, 3.0
_MOST_KEPT = 64


class _Rendering(Struct, frozen=True):
    html: bytes
    etag: str
    read_at: datetime
    expires: float
    rules: dict[str, bool]  # The policy rules that the page checked, and whether each one passed.


class Refreshes:
    def __init__(self) -> None:
        self._recent: dict[tuple[str, Viewer], _Rendering] = {}
        self._lock = threading.Lock()

    def send(self, exchange: Exchange, render: Callable[[Exchange], str]) -> None:
        """Send the page, or 304 if the browser has it. `render` must leave out the viewer's name."""
        request, response = exchange.request, exchange.response
        key = request.relative_uri, exchange.viewer()
        with self._lock:
            now = time.monotonic()
            self._recent = {old: each for old, each in self._recent.items() if each.expires > now}
            page = self._recent.get(key)
            if page is None or any(exchange.allows(rule) != ok for rule, ok in page.rules.items()):
                page = _render(exchange, render)
                if len(self._recent) < _MOST_KEPT:
                    self._recent[key] = page
        response.etag = page.etag
        response.set_header("X-Read-At", rendering.utc(page.read_at))
        if page.etag in (request.if_none_match or ()):
            response.status = falcon.HTTP_NOT_MODIFIED
        else:
            rendering.send_html(response, page.html)


def _render(exchange: Exchange, render: Callable[[Exchange], str]) -> _Rendering:
    rules: dict[str, bool] = {}

    def authorize(rule: str) -> None:
        rules[rule] = exchange.allows(rule)
        exchange.authorize(rule)

    read_at, cpu_time = clock.now(time), time.thread_time()
    html = render(replace(exchange, authorize=authorize)).encode()
    lifetime = _LIFETIME_PER_COST * (time.thread_time() - cpu_time)
    expires = time.monotonic() + min(max(lifetime, _SHORTEST_LIFETIME), _LONGEST_LIFETIME)
    return _Rendering(html, hashlib.sha256(html).hexdigest()[:32], read_at, expires, rules)
