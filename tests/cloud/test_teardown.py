import json

import pytest
from msgspec.structs import replace

from conductor.model.cloud import openstack
from conductor.model.cloud.commands import (
    CreateProfile,
    DeleteLoadBalancer,
    DeleteProfile,
    PurgeCloud,
    TeardownCloud,
)
from conductor.model.errors import Refused
from conductor.model.owner_tags import Part
from conductor.model.requests import Failure
from conductor.store.cloud import check_empty
from tests.cloud.rig import API
from tests.cloud.sites import POLICY

TEARDOWN = TeardownCloud(force=True)
PROFILE = CreateProfile(profile="nodes", policy=json.loads(POLICY))


def test_teardown_goes_in_order_and_leaves_the_project_as_it_was(serving_rig, site):
    before = site.listing()
    serving_rig.do(API)
    serving_rig.do(PROFILE)
    serving_rig.sent.clear()
    serving_rig.do(TEARDOWN)

    assert site.listing() == before
    assert [type(each) for each in serving_rig.cloud_writes() if each.system == "openstack"] == [
        openstack.DeleteFloatingIp,
        openstack.DeleteBalancer,
        *[openstack.DetachGroup] * 2,
        *[openstack.DeleteGroup] * 2,
    ]
    assert isinstance(serving_rig.sent[-1], openstack.SnapshotProject)


def test_a_teardown_begun_while_the_balancer_is_immutable_leaves_nothing(rig, site):
    with site.switch("octavia.hold"):
        creation = rig.apply(API)
        rig.until(lambda: site.marked(Part.BALANCER))
        teardown = rig.apply(TEARDOWN)
        rig.run_for(60)
        assert "is PENDING_CREATE" in rig.progress(teardown).waiting_for[0]
        assert rig.progress(creation).failed
        assert "only the cloud's operator can free it" in rig.stall(teardown)
        with pytest.raises(Refused, match="being deleted"):
            rig.apply(API)
    rig.finish(teardown)
    assert site.listing() == set()


def test_a_409_from_a_change_that_slipped_in_means_not_yet(rig, site):
    rig.do(API)
    pool, refusals = rig.balancer().parts[Part.POOL], []

    def perform(request):
        if isinstance(request, openstack.DeleteBalancer) and not refusals:
            refusals.append(site.perform(openstack.SetMembers(None, Part.POOL, pool, (), 6443)))
        return site.perform(request)

    rig.perform = perform
    rig.do(TEARDOWN)
    assert (site.listing(), len(refusals)) == (set(), 1)
    assert not [line for line in rig.history() if "blocked" in line]


def test_a_delete_that_ends_in_error_is_retried_slowly_and_shown_as_blocked(rig, site):
    rig.do(API)
    with site.switch("octavia.fail"):
        teardown = rig.apply(TEARDOWN)
        why = rig.stall(teardown)
        assert f"delete load-balancer {rig.balancer().parts[Part.BALANCER]}, but it does not happen" in why
        assert "is in ERROR" in "".join(rig.balancer().waiting_for)
        rig.run_for(600)
        assert sum(isinstance(each, openstack.DeleteBalancer) for each in rig.sent) < 30
        assert len([line for line in rig.history() if "blocked" in line]) == 1
    rig.finish(teardown)
    assert site.listing() == set()


@pytest.mark.parametrize("command", [TeardownCloud(), DeleteLoadBalancer(balancer="api")])
def test_serving_members_need_force_whether_or_not_the_cloud_answers(serving_rig, site, command):
    serving_rig.do(API)
    with pytest.raises(Refused, match=r"is serving 10\.9\.0\.11, 10\.9\.0\.12.*--force"):
        serving_rig.apply(command)
    with site.in_another_project(), pytest.raises(Refused, match="is serving cp-11, cp-12"):
        serving_rig.apply(command)
    (pool,) = site.project.all(Part.POOL)
    pool.backends = tuple(replace(backend, serving=False) for backend in pool.backends)
    serving_rig.do(command)


def test_the_preview_lists_what_goes_and_what_stays_and_changes_nothing(rig, new_rig, site):
    new_rig().do(API)
    rig.do(API)
    before = site.listing()
    preview = rig.apply(TeardownCloud(), dry_run=True).outcome
    rig.run_for(10)

    assert site.listing() == before
    assert all(any(key in line for line in preview.changes) for key in rig.balancer().parts.values())
    assert preview.summary == "tear down 7 cloud resources"
    assert "will stay: cluster lab: inventory" in preview.notes[0]
    assert preview.caution


def test_a_second_inventory_in_the_project_loses_nothing(rig, new_rig, site):
    other = new_rig()
    other.do(API)
    other.do(replace(PROFILE, profile="theirs"))
    theirs = site.listing()
    rig.do(API)
    rig.do(PROFILE)
    rig.do(PurgeCloud(force=True))
    rig.do(TEARDOWN)
    assert site.listing() == theirs


def test_another_projects_credentials_never_count_as_gone(rig, site):
    rig.do(API)
    with site.in_another_project():
        assert "but the credentials are for" in rig.listing().errors[0]
        assert {each.cloud for each in rig.listing().items} == {"unknown"}
        teardown = rig.apply(TEARDOWN)
        assert f"this is in {site.project.scope}, but the credentials are for" in rig.stall(teardown)
        assert rig.progress(teardown).done == 0
    rig.finish(teardown)
    assert rig.progress(teardown).report == f"nothing with our mark is left in {site.project.scope}"
    assert site.listing() == set()


@pytest.mark.parametrize("status", [None, 401, 404, 503])
def test_an_error_never_counts_as_gone_and_the_intent_outlives_it(rig, site, status):
    def broken(_):
        raise Failure("out of order", status)

    rig.do(API)
    rig.perform = broken
    assert "cannot be listed now" in " ".join(rig.apply(TEARDOWN, dry_run=True).outcome.notes)
    teardown = rig.apply(TEARDOWN)
    assert "out of order" in rig.stall(teardown)
    again = rig.apply(TEARDOWN)
    assert rig.progress(again).total == rig.progress(teardown).total
    rig.perform = site.perform
    rig.restart()
    rig.finish(teardown)
    assert site.listing() == set()


def test_our_group_on_a_foreign_port_blocks_with_the_clouds_words(rig, site):
    rig.do(API)
    group = rig.balancer().parts[Part.VIP_GROUP]
    port = site.new_port("10.9.0.50", [group])
    teardown = rig.apply(TEARDOWN)
    why = rig.stall(teardown)
    assert f"Security Group {group} in use; take it off port {port}" in why
    assert site.groups_of(port) == {group}
    assert [each.cloud for each in rig.listing().items] == ["present", "blocked"]
    site.delete("port", port)
    rig.finish(teardown)


def test_a_foreign_listener_is_not_taken_along_by_the_cascade(rig, site):
    rig.do(API)
    listener = site.new_listener(rig.balancer().parts[Part.BALANCER])
    before, teardown = site.listing(), rig.apply(TEARDOWN)
    assert f"carries listener {listener}" in rig.stall(teardown)
    assert site.listing() == before
    site.delete(Part.LISTENER, listener)
    rig.finish(teardown)


def test_a_profile_goes_with_what_was_added_to_it_but_never_takes_a_foreign_name(rig, site):
    site.new_role("theirs")
    before = site.listing()
    assert "EntityAlreadyExists" in rig.stall(rig.apply(replace(PROFILE, profile="theirs")))
    rig.do(DeleteProfile(profile="theirs"))
    rig.do(PROFILE)
    site.clutter("nodes", None)
    rig.do(DeleteProfile(profile="nodes"))
    assert site.listing() == before


def test_uninstall_is_refused_until_the_ledger_is_empty(rig):
    rig.do(API)
    with (
        rig.database.reading() as connection,
        pytest.raises(Refused, match=r"load-balancer api.*cloud teardown"),
    ):
        check_empty(connection)
    rig.do(TEARDOWN)
    with rig.database.reading() as connection:
        check_empty(connection)


def test_a_cloud_that_was_configured_by_mistake_stops_blocking_once_it_is_unset(rig):
    def broken(_):
        raise Failure("no such cloud", 401)

    rig.perform = broken
    teardown = rig.apply(TEARDOWN)
    assert "no such cloud" in rig.stall(teardown)
    rig.conf.clear_override("cloud", "openstack")
    rig.restart()
    assert rig.progress(rig.finish(teardown)).report is None


def test_a_teardown_with_no_cloud_to_search_says_so(rig):
    rig.conf.clear_override("cloud", "openstack")
    assert "no cloud is configured, so none was searched" in rig.do(TEARDOWN).outcome.summary
    assert not rig.history()
