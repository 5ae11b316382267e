"""Notifications over a real broker, heard by the listener that ships as an example."""

import contextlib
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sa

from conductor.store.sql.database import Database
from conductor.store.sql.lease import Lease
from tests.testbed import Process, TcpProxy, free_port, wait_for
from tests.testbed.scraping import scrape

EXAMPLE = Path(__file__).parents[3] / "examples" / "listener.py"
TOPIC = "conductor-notifications"


@pytest.fixture
def listen(transport_url, tmp_path):
    """A function that starts the example, and returns a function that waits for its output."""
    with contextlib.ExitStack() as cleanup:

        def listen():
            listener = Process("listener", [sys.executable, EXAMPLE, transport_url, TOPIC], tmp_path).start()
            cleanup.callback(listener.kill)

            def heard_until(text):
                listener.wait_until(lambda: text in listener.log(), 90, f"did not hear {text}")
                return re.findall(r"^(?:host|label|inventory)\..*", listener.log(), re.MULTILINE)

            return heard_until

        yield listen


@pytest.fixture
def broker(transport_url):
    with TcpProxy(transport_url) as proxy:
        yield proxy


def test_changes_and_finished_operations_are_announced_from_the_moment_of_turning_them_on(
    standalone, cluster, rabbitmq, transport_url, listen
):
    http = standalone.http
    cluster.add_node("worker-0")
    http.adopt("worker-0")
    http.assign("worker-0", {"early": "yes"})
    standalone.options |= {"notifications.topic": TOPIC, "notifications.transport_url": transport_url}
    standalone.api.restart()

    http.assign("worker-0", {"tier": "gold"})
    http.remove("worker-0", "tier")
    http.post("hosts/worker-0/lock")
    wait_for(lambda: rabbitmq.depth(transport_url, f"{TOPIC}.info") == 4)

    assert listen()("host.lock.end") == [
        "label.assign worker-0 tier: None -> 'gold'",
        "label.remove worker-0 tier: 'gold' -> None",
        "host.lock.start worker-0: 'unlocked' -> 'draining'",
        "host.lock.end worker-0: 'draining' -> 'locked'",
    ]


def test_none_is_lost_to_an_outage_of_the_broker_and_the_death_of_the_conductor(
    transport_url, postgres_url, broker, deploy, listen
):
    bind = f"127.0.0.1:{free_port()}"
    options = {"notifications.topic": TOPIC, "notifications.transport_url": broker.url, "metrics.bind": bind}
    system = deploy(
        transport_url=transport_url, database_url=postgres_url, options=options | {"conductor.lease_ttl": 3}
    )
    heard_until = listen()
    system.http.post("hosts", {"hostname": "worker-0"})
    heard_until("host.add")

    broker.cut()
    keys = [f"key-{number:03}" for number in range(400)]
    system.http.assign("worker-0", dict.fromkeys(keys, "x"))
    system.conductor.wait_for_log("notifications wait in the history")
    assert scrape(f"http://{bind}")["notifications_unsent"] == len(keys)

    broker.restore()
    heard_until(keys[0])
    system.conductor.kill()
    system.conductor.start().ready()

    assert [line.split()[2][:-1] for line in heard_until(keys[-1]) if line.startswith("label.")] == keys
    wait_for(lambda: scrape(f"http://{bind}")["notifications_unsent"] == 0)


def test_retention_says_how_many_unsent_events_it_drops(broker, deploy, listen):
    broker.cut()
    system = deploy(options={"notifications.topic": TOPIC, "notifications.transport_url": broker.url})
    system.http.post("hosts", {"hostname": "worker-0"})
    system.http.assign("worker-0", {"a": "1", "b": "2", "c": "3"})
    events = len(system.http.list("history"))

    system.options["history.max_events"] = 2
    system.api.restart().wait_for_log(f"dropping {events - 2} events that no notification was sent for")
    wait_for(lambda: len(system.http.list("history")) == 2)
    broker.restore()

    assert [line.split()[2] for line in listen()("worker-0 c")][-2:] == ["b:", "c:"]


def test_an_offline_command_writes_its_event_only_between_the_conductors_transactions(postgres_url, deploy):
    """If they overlapped, a higher id could commit first, and the cursor would skip the lower one."""
    system = deploy(database_url=postgres_url, start=False)
    system.db_sync()
    waiting = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")
    with contextlib.closing(Database(postgres_url)) as database, ThreadPoolExecutor() as threads:
        lease = Lease(database, "a conductor", ttl=60)
        assert lease.acquire()
        with database.writing() as connection:
            lease.hold(connection)
            command = threads.submit(system.manage, "token", "create", "alice")
            wait_for(lambda: connection.scalar(waiting) or command.done(), 120)
            assert not command.done()
        assert command.result().stdout


def test_turned_off_they_resume_where_they_stopped_unless_retention_has_passed_that(
    transport_url, deploy, listen
):
    system = deploy(options={"notifications.topic": TOPIC, "notifications.transport_url": transport_url})
    heard_until = listen()

    def restart(topic, **options):
        system.options |= {"notifications.topic": topic, **options}
        return system.api.restart()

    restart(None)
    system.http.post("hosts", {"hostname": "while-off"})
    restart(TOPIC)
    heard_until("host.add while-off")

    restart(None)
    system.http.assign("while-off", {"a": "1", "b": "2"})
    restart(None, **{"history.max_events": 1}).wait_for_log("off for too long to resume")
    restart(TOPIC)
    system.http.post("hosts", {"hostname": "afterwards"})
    assert not [line for line in heard_until("host.add afterwards") if line.startswith("label.")]
