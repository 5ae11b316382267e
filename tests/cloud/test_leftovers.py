from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from conductor.engine.cloud.offline import OfflinePurge, PurgeEnvironment
from conductor.model.cloud import snapshots
from conductor.model.cloud.commands import DeleteLoadBalancer, PurgeCloud, TeardownCloud
from conductor.model.cloud.ledger import RowState
from conductor.model.errors import NotFound, Refused
from conductor.model.inventory.restore import next_incarnation
from conductor.model.labels.stamps import STAMP
from conductor.model.owner_tags import Part, System
from conductor.model.status.commands import Pause, Resume
from conductor.store.cloud import cancel_deletions
from conductor.store.hosts import inventory
from tests.cloud.rig import API
from tests.cloud.test_teardown import PROFILE, TEARDOWN


def purge_offline(site, inventory_id, system=System.OPENSTACK, *, force=True, timeout=None):
    clock = SimpleNamespace(time=site.clock, monotonic=site.clock)
    scope = site.perform(snapshots.list_request(system)).scope
    return OfflinePurge(
        PurgeEnvironment(site.perform, clock, site.sleep, print), scope, inventory_id, force
    ).finish(timeout)


def test_purge_deletes_a_late_arrival_of_a_deleted_row_and_nothing_live(rig, site):
    rig.do(API)
    late = next(each for each in rig.cloud_writes() if each.part is Part.BALANCER)
    rig.do(DeleteLoadBalancer(balancer="api"))
    rig.do(API)
    live = site.listing()
    site.perform(late)

    (leftover,) = [each for each in rig.listing().items if each.ledger == "deleted"]
    assert "'conductorctl cloud purge' deletes it" in leftover.note
    assert rig.do(PurgeCloud()).outcome.summary == "purge 1 cloud resource"
    assert site.listing() == live
    assert rig.do(PurgeCloud()).outcome.summary.startswith("nothing to purge in OpenStack project")


def test_a_resource_newer_than_the_database_goes_only_by_id_or_with_a_teardown(serving_rig, site):
    rig, before = serving_rig, site.listing()
    with rig.lost_afterwards():
        rig.do(API)
        parts = rig.balancer().parts
    made = site.listing()
    assert {(each.id, each.ledger) for each in rig.listing().items} == {
        (key, "no row") for key in parts.values()
    }

    assert len(rig.do(PurgeCloud(force=True)).outcome.notes) == 4
    with pytest.raises(Refused, match="is serving"):
        rig.apply(PurgeCloud(ids=(parts[Part.BALANCER],)))
    with pytest.raises(Refused, match="is serving"):
        rig.apply(TeardownCloud())
    with pytest.raises(Refused, match="goes only with its load balancer"):
        rig.apply(PurgeCloud(ids=(parts[Part.POOL],)))
    assert site.listing() == made

    rig.do(PurgeCloud(ids=(parts[Part.FLOATING_IP],)))
    assert site.listing() == made - {(Part.FLOATING_IP, parts[Part.FLOATING_IP])}
    rig.do(TEARDOWN)
    assert site.listing() == before


def test_an_id_that_is_live_or_foreign_is_not_purged(rig, new_rig):
    (other := new_rig()).do(API)
    rig.do(API)
    with pytest.raises(Refused, match="no leftover: it belongs to load-balancer api"):
        rig.apply(PurgeCloud(ids=(rig.balancer().parts[Part.BALANCER],), force=True))
    with pytest.raises(NotFound, match="has this inventory's mark"):
        rig.apply(PurgeCloud(ids=(other.balancer().parts[Part.BALANCER],), force=True))


def test_no_purge_runs_while_a_host_is_in_conflict(serving_rig):
    serving_rig.nodes[0] = replace(
        serving_rig.nodes[0], version=2, annotations={STAMP: "abcdef012345:0a0b0c0d:7"}
    )
    serving_rig.relist()
    with pytest.raises(Refused, match=r"a host is in conflict \(cp-11\)"):
        serving_rig.apply(PurgeCloud())


def test_a_restore_cancels_a_teardown(rig, site):
    rig.do(API)
    made = site.listing()
    rig.unanswered = lambda _: True
    rig.apply(TEARDOWN)
    with rig.database.writing() as connection:
        assert len(cancel_deletions(connection)) == 2
    rig.unanswered = lambda _: False
    rig.restart()
    rig.run_for(60)
    assert (site.listing(), rig.balancer().state) == (made, RowState.READY)


def test_a_resume_after_a_restore_asks_before_it_makes_cloud_resources_again(rig):
    rig.do(API)
    rig.apply(Pause())
    assert rig.apply(Resume(), dry_run=True).outcome.caution is None

    with rig.database.writing() as connection:
        meta = next_incarnation(inventory.load_meta(connection), "second", "ada", *[datetime.now(UTC)] * 2)
        inventory.save_meta(connection, meta)
    rig.restart()

    assert "load-balancer api as in the backup" in rig.apply(Resume(), dry_run=True).outcome.caution


def test_the_offline_purge_needs_only_the_owner_tags_and_spares_another_inventory(serving_rig, new_rig, site):
    other = new_rig()
    other.do(API)
    theirs = site.listing()
    serving_rig.do(API)
    serving_rig.do(PROFILE)
    made = site.listing()

    assert "is serving" in purge_offline(site, serving_rig.inventory, force=False)[0].with_advice()
    assert site.listing() == made
    assert [purge_offline(site, serving_rig.inventory, system) for system in System] == [None, None]
    assert site.listing() == theirs


@pytest.mark.parametrize(
    ("switch", "why"), [("octavia.fail", "does not happen"), ("octavia.hold", "PENDING_DELETE")]
)
def test_the_offline_purge_ends_by_itself_when_it_is_blocked(rig, site, switch, why):
    rig.do(API)
    with site.switch(switch):
        assert why in purge_offline(site, rig.inventory)[0].with_advice()
        began = site.clock()
        assert purge_offline(site, rig.inventory, timeout=1_000)
        assert site.clock() - began == pytest.approx(1_000)
    assert purge_offline(site, rig.inventory) is None
    assert site.listing() == set()
