"""The ledger drops old deleted rows, but keeps those that are still needed."""

import pytest

from conductor.model.cloud import ledger
from conductor.model.cloud.commands import CreateLoadBalancer, DeleteLoadBalancer
from conductor.model.commands.receipts import RowsInState
from conductor.model.owner_tags import System
from conductor.store.cloud import load_resources, progress
from tests.cloud.rig import API
from tests.cloud.test_teardown import PROFILE, TEARDOWN

HOUR = 3_600


@pytest.fixture(autouse=True)
def short_retention(rig, monkeypatch):
    monkeypatch.setattr(ledger, "KEPT_PER_CLOUD", 1)
    rig.conf.set_override("command_hours", 1, "history")


def stored(rig):
    with rig.database.reading() as connection:
        return {row.title: row for row in load_resources(connection)}


def create(rig, name):
    rig.do(CreateLoadBalancer(balancer=name, subnet="private"))


def test_deleted_rows_go_after_an_hour_but_for_the_last_that_each_cloud_deleted(rig):
    rig.do(PROFILE)
    create(rig, "made-first")
    create(rig, "deleted-first")
    rig.run_for(2 * HOUR)  # Their age must not count.
    rig.do(DeleteLoadBalancer(balancer="deleted-first"))
    rig.do(TEARDOWN)
    rig.do(API)

    rig.run_for(HOUR / 2)
    assert stored(rig).keys() == {PROFILE.profile, "made-first", "deleted-first", "teardown", "api"}
    rig.run_for(HOUR)
    assert stored(rig).keys() == {PROFILE.profile, "made-first", "api"}

    # No option names AWS, so it is searched only because the ledger remembers it.
    assert {scope.system for scope in rig.listing().searched} == set(System)


def test_a_pruned_row_counts_as_deleted_and_never_as_ready(rig):
    for name in ("pruned", "kept"):
        create(rig, name)
        rig.do(DeleteLoadBalancer(balancer=name))
    ids = (stored(rig)["pruned"].id,)
    rig.run_for(2 * HOUR)

    with rig.database.reading() as connection:
        deleted, ready = (progress(connection, RowsInState(ids, state)) for state in ("deleted", "ready"))

    assert "pruned" not in stored(rig)
    assert (deleted.done, deleted.total, deleted.failed) == (1, 1, False)
    assert (ready.done, ready.failed) == (0, True)
