"""The conductor's own HTTP listener, for Prometheus and for a liveness probe."""

import logging
import socket
from collections.abc import Callable
from http import HTTPStatus
from socketserver import ThreadingTCPServer

from prometheus_client import MetricsHandler

from conductor.conf import validation
from conductor.model.errors import Invalid

LOG = logging.getLogger(__name__)


class _Handler(MetricsHandler):
    server: "Monitor"
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                super().do_GET()
            case "/healthcheck" if self.server.stuck():
                self._respond(HTTPStatus.SERVICE_UNAVAILABLE, "the conductor's thread is stuck")
            case "/healthcheck":
                self._respond(HTTPStatus.OK, "OK")
            case _:
                self._respond(HTTPStatus.NOT_FOUND, "only /metrics and /healthcheck are here")

    def _respond(self, status: HTTPStatus, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


class Monitor(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, bind: str, stuck: Callable[[], bool]) -> None:
        """Start listening, or raise Invalid."""
        self.stuck = stuck
        host, port = validation.parse_bind("[metrics] bind", bind)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise Invalid(f"cannot listen on {bind}, which is [metrics] bind: {error.strerror}") from None
        LOG.info("metrics are at http://%s/metrics", bind)

    def handle_error(self, request: object, client_address: object) -> None:
        LOG.debug("a request for metrics from %s failed", client_address, exc_info=True)
