"""The proxy's interface for tests."""

import http.client
import json
import ssl

from tests.testbed.kube_proxy.relay import Relay
from tests.testbed.kube_proxy.request import matcher
from tests.testbed.kube_proxy.rules import Answer, Hold, Rewrite, each_object, failure
from tests.testbed.kube_proxy.watches import CUT, END, Watches
from tests.testbed.listener import Listener
from tests.testbed.waiting import wait_for


class KubeProxy(Listener):
    """An HTTPS reverse proxy that passes the caller's token on and records each request.

    Methods choose requests by `verb`, which is an HTTP method, "WATCH" (never matched by "GET") or "*", and
    by `path`, which is a regular expression to search for or a function of the `Request`.
    """

    def __init__(self, control_plane):
        super().__init__()
        self.url = f"https://127.0.0.1:{self.port}"
        self.requests = []
        self.open_watches = Watches()
        self._control_plane = self.target = control_plane
        self._rules = []

        certificates = control_plane.certificates
        self._server_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._server_tls.load_cert_chain(certificates.server, certificates.server_key)

    def __exit__(self, *exception):
        # A request that is still held must not reach the server during the next test.
        for hold in self.rules(Hold):
            hold.drop()
        super().__exit__(*exception)

    def kubeconfig(self, path=None, *, token=None):
        return self._control_plane.kubeconfig(path, token=token, server=self.url)

    def client(self, *, token=None, timeout=120):
        return self._control_plane.client(token=token, server=self.url, timeout=timeout)

    def seen(self, verb="*", path=""):
        """Return the matching requests so far, in order of arrival."""
        return list(filter(matcher(verb, path), list(self.requests)))

    def writes(self, path=""):
        return [request for request in self.seen("*", path) if request.verb not in ("GET", "WATCH")]

    def hold(self, verb, path="", *, at="request", times=1):
        """Hold the next `times` matching requests (None for all), or with `at="response"` their replies."""
        return self._add(Hold(matcher(verb, path), times, at))

    def answer(self, verb, path, status, *, body=None, headers=None, times=None):
        """Answer in the server's place until the rule is stopped."""
        return self._add(Answer(matcher(verb, path), times, status, body, headers))

    def rewrite(self, verb, path, change):
        """Pass each whole JSON reply and watch event through `change` until the rule is stopped."""
        return self._add(Rewrite(matcher(verb, path), change))

    def rewrite_objects(self, path, change):
        """Pass each object through `change`, whether it comes alone, in a list or in a watch event."""
        return self.rewrite("*", path, each_object(change))

    def watches(self, path=""):
        """Return the requests of the watches that are open now."""
        return [watch.request for watch in self._watches(path)]

    def wait_for_watch(self, path="", timeout=30):
        return wait_for(lambda: self.watches(path), timeout, f"nobody watches {path!r}")[-1]

    def buffer_watches(self, path=""):
        """Keep back the events of present and future watches until the gate is released or dropped."""
        matches = matcher("WATCH", path)
        return self.open_watches.close_gate(lambda watch: matches(watch.request))

    def silence_watches(self, path=""):
        """Leave the present watches open but silent, as a dead connection does. A new watch works."""
        self.wait_for_watch(path)
        return self.open_watches.close_gate(self._watches(path).__contains__)

    def inject_event(self, path, event):
        """Send a dict or raw bytes down the open watches, past any gate. Waits for a watch to be open."""
        self._send(path, event if isinstance(event, bytes) else json.dumps(event).encode())

    def expire_watches(self, path=""):
        """End the open watches as the server does when their resourceVersion is too old."""
        self._send(path, json.dumps({"type": "ERROR", "object": failure(410)}).encode(), END)

    def cut_watches(self, path=""):
        """Break the connections of the open watches."""
        self._send(path, CUT)

    def divert(self, control_plane):
        """Send new requests to another cluster, as its admin. Open watches stay where they are."""
        self.target = control_plane

    def rules(self, kind):
        return [rule for rule in list(self._rules) if isinstance(rule, kind)]

    def connect_upstream(self):
        target = self.target
        tls = ssl.create_default_context(cafile=target.certificates.ca)
        return http.client.HTTPSConnection("127.0.0.1", target.port, context=tls)

    def credentials(self):
        """Return the headers that replace the caller's token while requests go to another cluster."""
        diverted = self.target is not self._control_plane
        return {"Authorization": f"Bearer {self.target.admin_token}"} if diverted else {}

    def _serve(self, connection):
        # TLS takes over the socket that it wraps, and the listener needs its own to break the connection.
        with self._server_tls.wrap_socket(connection.dup(), server_side=True) as secured:
            Relay(secured, secured.getpeername(), self)

    def _add(self, rule):
        self._rules.append(rule)
        return rule

    def _watches(self, path):
        return self.open_watches.matching(matcher("WATCH", path))

    def _send(self, path, *items):
        for watch in wait_for(lambda: self._watches(path), message=f"nobody watches {path!r}"):
            for item in items:
                watch.outbox.put(item)
