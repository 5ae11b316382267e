"""cheroot, arranged so that slow clients cannot keep others out."""

import contextlib
import ipaddress
import logging
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import IO, Any

from cheroot import server, wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter
from oslo_config import cfg

from api import bodies
from conductor.conf import addresses
from conductor.model.errors import Invalid
from conductor.model.words import one_line

LOG = logging.getLogger(__name__)

_SLOW = 1.0  # seconds for which a client may hold a thread that another is waiting for
_IN_MEMORY = 256 * 1024
_DISCARD = 64 * 1024 * 1024  # how much of an oversized body is read, so that its sender gets to see the 413


class _Connection(server.HTTPConnection):
    server: "Server"

    def communicate(self) -> bool:
        self.server.awaited[self] = time.monotonic()
        try:
            if isinstance(self.socket, ssl.SSLSocket):
                self.socket.do_handshake()  # nothing, once it has been done
            return bool(super().communicate())  # type: ignore[no-untyped-call]
        except OSError as error:
            LOG.debug("no TLS with %s: %s", self.remote_addr, error)
            return False
        finally:
            self.server.awaited.pop(self, None)


class _Gateway(wsgi.Gateway_10):
    """Reads the body before the application runs, so that the application never waits for a client."""

    def respond(self) -> None:
        request = self.req
        # Its sender is not yet known, so a large body gets no memory.
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as body:
            try:
                size = self._receive(body, bodies.limit(self.env["PATH_INFO"], request.server.body_limit))
            except ValueError:
                request.simple_response("400 Bad Request", "The body is cut short or badly framed.")
                request.close_connection = request.sent_headers = True
                return
            body.seek(0)
            self.env["wsgi.input"], self.env["CONTENT_LENGTH"] = body, str(size)
            request.server.awaited.pop(request.conn, None)
            super().respond()

    def start_response(self, *arguments: Any, **keywords: Any) -> Any:
        self.req.server.awaited[self.req.conn] = time.monotonic()
        return super().start_response(*arguments, **keywords)

    def _receive(self, body: IO[bytes], limit: int) -> int:
        """Keeps no more than `limit`, and returns the whole size, by which the application refuses it."""
        request = self.req
        declared = 0 if request.chunked_read else int(request.inheaders.get(b"Content-Length", 0))
        if declared < 0:
            raise ValueError
        if declared > limit + _DISCARD:
            request.close_connection = True
            return declared
        size = 0
        pieces = _chunks(request.conn.rfile) if request.chunked_read else _pieces(request.rfile, declared)
        for piece in pieces:
            size += len(piece)
            if size <= limit:
                body.write(piece)
            elif size > limit + _DISCARD:
                request.close_connection = True
                break
        return size


def _pieces(stream: Any, size: int) -> Iterator[bytes]:
    while size > 0:
        if not (piece := stream.read(min(size, 65_536))):
            raise ValueError
        size -= len(piece)
        yield piece


def _chunks(stream: Any) -> Iterator[bytes]:
    """cheroot's own reader holds a whole chunk in memory, however large, and leaves the last line unread."""
    while size := int(stream.readline(256).partition(b";")[0], 16):
        yield from _pieces(stream, size)
        if size < 0 or stream.read(2) != b"\r\n":
            raise ValueError
    while stream.readline(8_192).strip():  # trailers
        pass


class _Tls(BuiltinSSLAdapter):
    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, str]]:
        # cheroot would shake hands on the one thread that accepts, where a silent client stops everyone.
        wrapped = self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        return wrapped, {"wsgi.url_scheme": "https", "HTTPS": "on"}


class Server(wsgi.Server):
    ConnectionClass = _Connection
    max_request_header_size = 64 * 1024
    keep_alive_conn_limit = 512

    def __init__(self, conf: cfg.ConfigOpts, app: Any) -> None:
        """Starts listening, or raises Invalid."""
        options = conf.api
        super().__init__(
            addresses.parse("[api] bind", options.bind),
            app,
            numthreads=options.threads,
            server_name="kube-conductor",
            request_queue_size=1_024,
            timeout=30,
        )
        self.gateway = _Gateway
        self.body_limit: int = options.max_body_size
        self.awaited: dict[_Connection, float] = {}  # since when a thread has been waiting for each client
        self.ssl_adapter = _tls(options.tls_cert_file, options.tls_key_file)
        try:
            self.prepare()
        except OSError as error:
            raise Invalid(
                f"cannot listen on {options.bind}: {str(error).rpartition('] ')[2].rstrip(')')}"
            ) from None

        host, port = self.socket.getsockname()[:2]
        self.url = (
            f"{'https' if self.ssl_adapter else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        )
        LOG.info("listening on %s", self.url)
        if not self.ssl_adapter and not ipaddress.ip_address(host).is_loopback:
            LOG.warning("tokens cross the network in clear text at %s; set [api] tls_cert_file", self.url)

    def serve(self) -> None:
        threading.Thread(target=self._shed, name="shedder", daemon=True).start()
        super().serve()

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        LOG.log(level, "%s", one_line(msg), exc_info=traceback)

    def _shed(self) -> None:
        """While requests queue for a thread, or the server is stopping, hang up on clients that dawdle."""
        while self.ready or self.awaited:
            time.sleep(_SLOW / 5)
            if self.requests.qsize or not self.ready:
                for connection, since in self.awaited.copy().items():
                    if time.monotonic() - since > _SLOW:
                        with contextlib.suppress(OSError):
                            socket.socket.shutdown(connection.socket, socket.SHUT_RDWR)


def _tls(certificate: str | None, key: str | None) -> _Tls | None:
    if not certificate:
        if key:
            raise Invalid("[api] tls_key_file is set without tls_cert_file; set both")
        return None
    try:
        return _Tls(certificate, key or certificate)
    except OSError as error:
        raise Invalid(f"[api] tls_cert_file and tls_key_file cannot be used: {error}") from None
