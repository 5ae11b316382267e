"""What the conductor leaves in RabbitMQ, and messages that RabbitMQ will not take."""

import contextlib
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from conductor import conf
from conductor.model.commands.receipts import CommandState, Outcome, Receipt
from conductor.rpc import broker, protocol
from conductor.rpc.client import Invalid, OutcomeUnknown, connect
from conductor.rpc.endpoint import RpcEndpoint
from conductor.rpc.listener import RpcListener
from tests.testbed import wait_for

# Each takes four bytes on the wire, so this is 20 MB there and 10 MB as plain JSON.
QUOTES = '"' * 5_000_000
COMMAND_ID = str(uuid.uuid4())


class Verbose(RpcEndpoint):
    def handle(self, request):
        if request.method == "list_history":
            return {"items": [QUOTES]}
        summary = QUOTES if request.method == "pause" else "short"
        now = datetime.now(UTC)
        terms = {"dry_run": False, "actor": "rpc", "request_id": None, "created_at": now, "deadline": now}
        outcome = Outcome(summary=summary, revision=1)
        return Receipt(
            id=COMMAND_ID, command=request.method, state=CommandState.APPLIED, outcome=outcome, **terms
        )


@contextlib.contextmanager
def listening(transport_url):
    options = conf.defaults()
    transport = broker.transport(options, transport_url)
    listener = RpcListener(options, transport, protocol.CALLS, Verbose(), threads=1)
    with ThreadPoolExecutor() as threads, contextlib.closing(listener):
        threads.submit(listener.run)
        yield
    broker.close(transport)


@pytest.fixture
def client(transport_url, rabbitmq):
    with listening(transport_url), connect(transport_url, timeout=60) as client:
        wait_for(lambda: rabbitmq.consumers(transport_url, protocol.CALLS))
        yield client


@pytest.mark.parametrize("cast", [False, True])
def test_a_message_over_the_brokers_limit_is_invalid_and_the_next_gets_through(client, cast):
    hosts = [{"name": f"w{number}", "annotations": {"a": QUOTES[:100_000]}} for number in range(50)]

    with pytest.raises(Invalid, match=r"message is 20,0\d\d,\d+ bytes.*max_message_size is 16,777,216"):
        client.apply_inventory(None, hosts, cast=cast)

    assert client.resume(None).id == COMMAND_ID


def test_a_reply_over_the_brokers_limit_is_explained_and_never_denies_an_applied_command(client):
    with pytest.raises(Invalid, match=r"reply is 20,.*smaller limit"):
        client.list_history(None)
    with pytest.raises(OutcomeUnknown, match="is applied, but its receipt is 20,") as raised:
        client.pause(None)

    assert raised.value.command_id == COMMAND_ID


def test_conductors_with_new_host_names_add_no_queue_that_lasts(transport_url, rabbitmq):
    program = (
        "import socket, sys; socket.gethostname = lambda: sys.argv[2]\n"
        f"from {__name__} import listening\n"
        "with listening(sys.argv[1]): sys.stdin.read()"
    )
    vhost = transport_url.rpartition("/")[2]

    def lasting_queues():
        queues = rabbitmq.manage("GET", f"queues/{vhost}")
        # The fanout queue, which expires, is the last that a conductor declares.
        lasting = sorted(queue["name"] for queue in queues if "x-expires" not in queue["arguments"])
        return len(queues) - len(lasting) == 2 and lasting

    with contextlib.ExitStack() as cleanup:
        for pod in ("pod-a", "pod-b"):
            command = [sys.executable, "-c", program, transport_url, pod]
            process = cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            cleanup.callback(process.kill)
        assert wait_for(lasting_queues, 60) == ["conductor", "conductor.pings"]
