"""One client connection: each request goes through the rules, to the server, and back."""

import contextlib
import http.client
import queue
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from tests.testbed.kube_proxy.request import Request
from tests.testbed.kube_proxy.rules import Answer, Hold, Rewrite
from tests.testbed.kube_proxy.watches import CUT, END, Watch

# Without Accept-Encoding the server does not compress, so its replies can be rewritten.
_NOT_FORWARDED = {"accept-encoding", "connection", "content-length", "host", "transfer-encoding"}
_BROKEN = (OSError, http.client.HTTPException)


class Relay(BaseHTTPRequestHandler):
    """Handles one client connection. `self.server` is the KubeProxy."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        self._upstream = self.server.connect_upstream()
        # When either side breaks, the other sees its connection close, as it would without a proxy.
        try:
            with contextlib.suppress(*_BROKEN):
                super().handle()
        finally:
            self._upstream.close()

    def log_message(self, *arguments):
        """Print nothing, since the requests are recorded."""

    def _relay(self):
        request = self._read_request()
        self.server.requests.append(request)
        self._obey_holds(request, "request")

        if answer := next((rule for rule in self.server.rules(Answer) if rule.catches(request)), None):
            request.status = answer.status
            self._obey_holds(request, "response")
            self._reply(answer.status, answer.headers.items(), answer.body)
            return

        response = self._forward(request)
        if request.verb == "WATCH" and response.status == 200:
            self._stream(request, response)
            return

        body = response.read()
        request.status = response.status
        if response.headers.get_content_type() == "application/json":
            body = self._rewritten(request, body)
        self._obey_holds(request, "response")
        self._reply(response.status, response.getheaders(), body)

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = _relay

    def _read_request(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError("the client left in the middle of its request")
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        return Request(self.command, url.path, query, self.headers, body)

    def _obey_holds(self, request, at):
        for hold in self.server.rules(Hold):
            if hold.at == at and hold.catches(request) and not hold.lets_pass():
                raise ConnectionAbortedError("dropped by the test")

    def _rewritten(self, request, content):
        for rewrite in self.server.rules(Rewrite):
            if rewrite.catches(request):
                content = rewrite.apply(content)
        return content

    def _forward(self, request):
        if self._upstream.port != self.server.target.port:
            self._upstream.close()
            self._upstream = self.server.connect_upstream()
        if self._upstream.sock and _has_closed(self._upstream.sock):
            self._upstream.close()
        headers = {
            name.title(): value for name, value in self.headers.items() if name.lower() not in _NOT_FORWARDED
        }
        self._upstream.request(
            request.method, self.path, request.body or None, headers | self.server.credentials()
        )
        return self._upstream.getresponse()

    def _reply(self, status, headers, body):
        self._send_head(status, headers, ("Content-Length", len(body)))
        self.wfile.write(body)

    def _send_head(self, status, headers, framing):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _NOT_FORWARDED:
                self.send_header(name, value)
        self.send_header(*framing)
        self.end_headers()

    def _stream(self, request, response):
        watch = Watch(request)
        upstream = self._upstream.sock
        reader = threading.Thread(target=self._read_events, args=(watch, response), daemon=True)
        self.server.open_watches.add(watch)
        request.status = response.status
        reader.start()
        try:
            self._obey_holds(request, "response")
            self._send_head(response.status, response.getheaders(), ("Transfer-Encoding", "chunked"))
            while (event := self._next_event(watch)) is not END:
                line = self._rewritten(request, event).rstrip(b"\n") + b"\n"
                self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            self.server.open_watches.remove(watch)
            with contextlib.suppress(OSError):
                # Shut down the socket beneath TLS, since the reader thread is still using the TLS state.
                socket.socket.shutdown(upstream, socket.SHUT_RDWR)
            reader.join()
            self._upstream.close()

    def _read_events(self, watch, response):
        unfinished = b""
        try:
            # Unlike readline, read1 tells a broken stream from one that has ended.
            while data := response.read1():
                *lines, unfinished = (unfinished + data).split(b"\n")
                for line in lines:
                    self.server.open_watches.deliver(watch, line)
        except _BROKEN:
            self.server.open_watches.deliver(watch, CUT)
        else:
            self.server.open_watches.deliver(watch, END)

    def _next_event(self, watch):
        while not _has_closed(self.connection):
            with contextlib.suppress(queue.Empty):
                if (item := watch.outbox.get(timeout=0.05)) is CUT:
                    break
                return item
        raise ConnectionAbortedError("the watch was cut, or its client left")


def _has_closed(connection):
    """Return whether the peer has closed. It is expected to be silent, so readable means closed."""
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))
