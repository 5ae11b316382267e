"""The conductor's own listener, which a liveness probe relies on."""

import socket
import threading
import time
from types import SimpleNamespace

import pytest
import urllib3

from conductor import conf
from conductor.daemon.monitor import Monitor
from conductor.engine import runner
from conductor.model.errors import Invalid
from conductor.store.sql.database import Database


def test_the_probe_fails_once_the_conductors_thread_has_stood_still(monkeypatch):
    idle = runner.Runner(conf.defaults(), Database("sqlite://"), SimpleNamespace(name="test"), None)
    with Monitor("127.0.0.1:0", idle.stuck) as monitor:
        threading.Thread(target=monitor.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{monitor.server_address[1]}/healthcheck"
        before = urllib3.request("GET", url).status
        monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 600))
        after = urllib3.request("GET", url).status
        monitor.shutdown()
    assert (before, after) == (200, 503)


def test_a_port_that_is_taken_is_reported_with_its_option():
    with Monitor("127.0.0.1:0", bool) as first, pytest.raises(Invalid, match=r"\[metrics\] bind: .* in use"):
        Monitor(f"127.0.0.1:{first.server_address[1]}", bool)


@pytest.mark.parametrize(
    "sent", [b"", b"GET /metrics HTTP/1.1\r\nHo", b"POST /metrics HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"]
)
def test_a_client_that_stops_sending_is_disconnected(monkeypatch, sent):
    with Monitor("127.0.0.1:0", bool) as monitor:
        assert monitor.RequestHandlerClass.timeout <= 30
        monkeypatch.setattr(monitor.RequestHandlerClass, "timeout", 0.1)
        with socket.create_connection(monitor.server_address, timeout=20) as client:
            client.sendall(sent)
            monitor.handle_request()
            answer = b"".join(iter(lambda: client.recv(65_536), b""))
    assert answer[:12] == (b"HTTP/1.0 501" if sent.startswith(b"POST") else b"")
