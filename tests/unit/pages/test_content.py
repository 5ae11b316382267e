"""What the pages say of an inventory."""

import re
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from conductor.model.conditions.cloud import MAY_KEEP_INSTANCE
from conductor.model.history.events import Event
from conductor.model.hosts.host import NodeState, Sync
from conductor.model.hosts.states import State
from conductor.model.operations import Operation
from conductor.model.status.views import Broker
from conductor.store.history import events


def names(reply):
    return re.findall(r'<td class="name">.*?<a href=".*?">(.*?)</a>', reply.text)


@pytest.fixture
def fleet(pages):
    pages.save(
        pages.host("worker-10", {"zone": "a", "gpu": ""}),
        pages.host("worker-9", {"zone": "b"}, node=NodeState.NOT_READY),
        pages.host("Storage_1", {"zone": "a"}, state=State.LOCKED),
        pages.host("edge", sync=Sync.PENDING),
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"name": "", "state": ""}, ["edge", "Storage_1", "worker-9", "worker-10"]),
        ({"name": " storage "}, ["Storage_1"]),
        ({"name": "%"}, []),
        ({"selector": "zone=a, !gpu"}, ["Storage_1"]),
        ({"selector": "zone!=a"}, ["edge", "worker-9"]),
        ({"selector": "gpu="}, ["worker-10"]),
        ({"condition": "needs attention"}, ["worker-9"]),
        ({"condition": "changing"}, ["edge"]),
        ({"state": "unlocked", "node": "Ready", "sync": "synced"}, ["worker-10"]),
        ({"name": "edge", "page": 99}, ["edge"]),
    ],
)
def test_the_table_shows_the_hosts_that_the_filter_admits(fleet, visitor, query, expected):
    assert names(visitor.open("/ui/hosts", **query)) == expected


@pytest.mark.parametrize(
    ("path", "query", "status", "words"),
    [
        ("/ui/hosts", {"selector": "a in b"}, 400, 'value="a in b"'),
        ("/ui/hosts", {"page": "0"}, 400, "Page must be a whole number from 1 up"),
        ("/ui/fleet", {"by": "no spaces"}, 400, "no spaces"),
        ("/ui/history", {"since": "noon"}, 400, "Since must be a time such as"),
        ("/ui/history", {"host": "nobody"}, 404, 'value="nobody"'),
        ("/ui/history/events", {"event": "7"}, 404, "no event 7"),
        ("/ui/rollouts/none", {}, 404, "See the rollouts"),
        ("/ui/static/nothing.js", {}, 404, "no file"),
        ("/ui/hosts", {"state": "asleep"}, 400, "State must be one of added, unlocked"),
        ("/ui/hosts/edge", {"marker": "9" * 30}, 400, "Marker must be"),
        ("/ui/hosts/edge", {"key": "no spaces"}, 400, "no spaces"),
        ("/ui/hosts/nobody", {}, 404, "no host"),
        ("/ui/nowhere", {}, 404, "Not Found"),
    ],
)
def test_a_mistake_is_answered_with_a_page_that_names_it(fleet, visitor, path, query, status, words):
    reply = visitor.open(path, **query)
    assert (reply.status_code, reply.content_type) == (status, "text/html; charset=utf-8")
    assert words in reply.text
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_the_overview_gives_the_next_step_for_the_broker_and_each_host(pages, visitor):
    pages.broker = Broker.UNREACHABLE, "the broker cannot be reached: refused"
    pages.save(
        pages.host(
            "stuck",
            state=State.DELETING,
            operation=replace(
                Operation.of(datetime.now(UTC), "delete instance"),
                conditions=(MAY_KEEP_INSTANCE("stuck"),),
            ),
        )
    )
    text = visitor.open("/ui").text
    assert "Unreachable" in text
    assert "the broker cannot be reached: refused" in text
    assert "<code>conductorctl host delete stuck --keep-instance</code>" in text


def test_a_timeline_is_paged_and_outlives_its_host(pages, visitor):
    shared = {"at": datetime.now(UTC), "revision": 1, "actor": "a", "action": "update", "host": "gone"}
    pages.write(events.record, [Event(**shared, note=f"note-{number}") for number in range(60)])
    newest = visitor.open("/ui/hosts/gone").text
    older = visitor.open("/ui/hosts/gone", marker=re.search(r"marker=(\d+)", newest)[1]).text
    assert "no longer in the inventory" in newest
    assert re.findall(r"note-(\d+)", newest + older) == [str(number) for number in reversed(range(60))]


def test_a_larger_fleet_takes_no_more_statements(pages, visitor):
    statements = []
    sa.event.listen(pages.database.engine, "before_cursor_execute", lambda *call: statements.append(call))

    def cost():
        statements.clear()
        assert visitor.open("/ui").status_code == 200
        assert names(visitor.open("/ui/hosts", selector="zone=a"))
        return len(statements)

    pages.save(pages.host("first", {"zone": "a"}))
    small = cost()
    pages.save(*(pages.host(f"worker-{number}", {"zone": "a"}) for number in range(300)))
    assert cost() == small
