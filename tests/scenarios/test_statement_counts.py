"""Ten times the hosts must not mean more SQL statements."""

import pytest
import sqlalchemy as sa

from conductor.model.history.views import ListHistory
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.hosts.views import ListHosts
from conductor.model.kubernetes.entries import Kind
from conductor.model.labels.commands import AssignLabels
from conductor.model.methods import KeyQuery
from conductor.store.reads import Reads
from tests.simulation.rig import Rig

WORK = {
    "one assign": lambda rig: rig.run(AssignLabels(host="node-1", labels={"tier": "gold"})),
    "a page of hosts": lambda rig: Reads(rig.database).hosts(ListHosts()),
    "a page of labels": lambda rig: Reads(rig.database).entries(Kind.LABEL, KeyQuery()),
    "a page of history": lambda rig: Reads(rig.database).history(ListHistory()),
    "the status": lambda rig: Reads(rig.database).status(),
}


def statements(work, hosts):
    with Rig() as rig:
        for number in range(hosts):
            rig.cluster.add_node(f"node-{number}")
        rig.run(AdoptHosts(all=True))
        assert rig.run(AssignLabels(all=True, labels={"rack": "r1", "row": "a"})).synced
        seen = []

        def note(_connection, _cursor, statement, *_):
            seen.append(statement)

        sa.event.listen(rig.database.engine, "before_cursor_execute", note)
        work(rig)
        sa.event.remove(rig.database.engine, "before_cursor_execute", note)
        return seen


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_the_statements_are_the_same_for_ten_times_the_hosts(work):
    assert statements(work, 20) == statements(work, 200) != []
