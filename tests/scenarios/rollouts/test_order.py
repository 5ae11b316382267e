"""Which hosts a rollout takes when: zones, the control plane, budgets, and other people's locks."""

from unittest import mock

from conductor.model.budgets.commands import SetBudget
from conductor.model.lifecycle.commands import LockHost, UnlockHost
from conductor.model.rollouts import interruptions
from conductor.model.rollouts.commands import RetryRolloutHosts, StartRollout
from tests.simulation.rollouts.site import CONTROL_PLANE, ZONE, RolloutRig


def serve(site, app, *nodes, may_lose=1):
    """Run one replica of a service on each Node, under a PodDisruptionBudget."""
    for node in nodes:
        site.cluster.add_pod(f"{app}-{node}", node, labels={"app": app})
    site.cluster.add_budget(app, {"app": app}, len(nodes) - may_lose)


def test_one_zone_is_finished_before_the_next_begins(site):
    site.add("a", "c", "e", labels={ZONE: "west"})
    site.add("b", "d", labels={ZONE: "east"})
    site.add("0")
    assert site.begin(by=ZONE, max_unavailable=2).notes == (
        f"these hosts lack the label {ZONE}, and go last: 0",
    )
    site.do("b")
    assert site.cordoned() == ["d"]
    assert site.do_all() == [["d"], ["a", "c"], ["e"], ["0"]]


def test_the_steps_of_one_host_do_not_wake_the_others_in_flight(site):
    site.add(*"abc")
    site.begin()
    with mock.patch.object(interruptions, "interruption", wraps=interruptions.interruption) as looked_at:
        site.do("a")
    assert {call.args[1].host for call in looked_at.call_args_list} == {"a"}


def test_hosts_are_chosen_by_the_watch_cache_and_drained_by_current_lists(site):
    site.add(*"abc")
    with mock.patch.object(site.cluster, "_on_ListPods", wraps=site.cluster._on_ListPods) as listed:
        site.begin(max_unavailable=1)
    lists = {(call.args[0].node_name, call.args[0].allow_stale) for call in listed.call_args_list}
    assert lists == {("a", True), ("b", True), ("c", True), ("a", False)}


def test_a_label_that_no_host_has_cannot_give_the_order(site):
    site.add("a")
    assert "none of these hosts" in site.refusal(StartRollout("x", all=True, exec=True, by="rack")).detail


def test_a_percentage_counts_the_rollouts_own_hosts(site):
    site.add("a", "b", "c", "d", labels={"pool": "web"})
    site.add("e", "f", "g", "h")
    site.must(LockHost("e"))
    site.begin(selector="pool=web", max_unavailable="50%")
    assert site.do_all() == [["a", "b"], ["c", "d"]]


def test_the_budgets_count_everyone():
    with RolloutRig("3") as site:
        site.add(*"abcdef")
        site.must(LockHost("e"))
        site.edit("f", cordoned=True)
        site.begin(hosts=("a", "b", "c", "d"), max_unavailable=4)
        assert site.offered() == ["a"]
        site.must(UnlockHost("e"))
        assert site.offered() == ["a", "b"]


def test_a_full_rack_does_not_hold_up_another(site):
    site.add("a", "b", labels={"rack": "1"})
    site.add("c", "d", labels={"rack": "2"})
    site.must(SetBudget(budget="racks", max_unavailable="1", per="rack"))
    site.begin()
    assert site.do_all() == [["a", "c"], ["b", "d"]]


def test_a_persons_queued_lock_goes_before_the_rollouts_next_host():
    with RolloutRig("1") as site:
        site.add("a", "b", "c")
        site.begin(hosts=("a", "b"))
        site.must(LockHost("c", queue=True))
        site.do("a")
        assert site.cordoned() == ["c"] and "max_unavailable allows 1" in site.rollout().waiting_for[0]


def test_canaries_go_first_and_alone_and_are_workers(site):
    site.add("a", "b", "c", labels=CONTROL_PLANE)
    site.add("x", "y", "z")
    site.begin(canary=1)
    assert site.do_all() == [["x"], ["a", "y", "z"], ["b"], ["c"]]


def test_control_plane_hosts_go_one_at_a_time_even_across_rollouts(site):
    site.add(*"abcde", labels=CONTROL_PLANE)
    site.begin(hosts=("a", "b"))
    site.begin("other", hosts=("c", "d"))
    assert site.cordoned() == ["a"]


def test_two_hosts_that_need_the_same_disruption_budget_do_not_start_together(site):
    site.add("a", "b", "c")
    serve(site, "web", "a", "b")
    site.begin(max_unavailable=2)
    assert site.cordoned() == ["a", "c"]


def test_a_host_whose_pods_cannot_leave_is_not_cordoned_until_they_can(site):
    site.add("a", "b")
    serve(site, "db", "a", may_lose=0)
    site.begin()
    assert site.do_all() == [["b"]]
    site.pass_time(600)
    assert site.cordoned() == []
    why = "a: disruption budget default/db allows no eviction at full health"
    assert site.rollout().waiting_for == (why,)
    site.cluster.add_pod("db-b", "b", labels={"app": "db"})
    site.pass_time(11)
    assert site.cordoned() == ["a"]


def test_cordon_blocked_takes_one_host_for_each_budget_that_waiting_would_not_help(site):
    site.add("a", "b", "c", "d")
    serve(site, "kafka", "a", "b", may_lose=0)
    serve(site, "storage", "c", may_lose=0)
    serve(site, "degraded", "d", may_lose=-1)
    site.begin(cordon_blocked=True)
    site.pass_time(60)
    assert site.cordoned() == ["a", "c"] and site.offered() == []
    assert "d: disruption budget default/degraded allows no eviction now" in site.rollout().waiting_for


def test_a_pod_that_needs_a_flag_keeps_its_host_in_service_unless_the_flag_is_given(site):
    site.add("a")
    site.cluster.add_pod("cache", "a", local_storage=True)
    site.begin()
    assert site.cordoned() == [] and "--delete-emptydir-data" in site.rollout().waiting_for[0]
    site.begin("other", delete_emptydir_data=True)
    site.stop_evicted_pods()
    assert site.offered("other") == ["a"]


def test_a_forced_rollout_takes_a_blocked_host_last(site):
    site.add("a", "b")
    serve(site, "db", "a", may_lose=0)
    site.begin(force=True)
    assert site.do_all() == [["b"]]
    site.stop_evicted_pods()
    assert site.offered() == ["a"]


def test_hosts_that_are_not_ours_to_take_are_passed_over_named_and_left_as_they_are(site):
    site.add("cordoned", "dead", "locked", "plain")
    site.add("only", labels=CONTROL_PLANE)
    site.must(LockHost("locked", reason="new disk"))
    site.edit("cordoned", cordoned=True, cordon_manager="kured")
    site.edit("dead", ready=False)
    site.begin()
    assert site.do_all() == [["plain"]]
    assert {each.host: each.message for each in site.rollout().hosts} == {
        "cordoned": "it is cordoned by kured",
        "dead": "its Node is NotReady",
        "locked": "it is locked by admin: new disk",
        "only": "no budget could let it go: that would leave 0 of 1 control-plane host in service, "
        "which is no majority",
    }
    assert (site.rollout().state, site.cordoned()) == ("finished", ["cordoned", "locked"])

    site.must(UnlockHost("locked"))
    site.must(RetryRolloutHosts("patch"))
    assert site.do_all() == [["locked"]]


def test_a_lock_that_someone_takes_over_during_the_action_is_never_lifted(site):
    site.add("a")
    site.begin(expect_reboot=True)
    site.do("a")
    site.must(LockHost("a", reason="bad memory"))
    site.reboot("a")
    assert site.cordoned() == ["a"]
    assert site.records()["a"].message == "it stays out of service, since it is locked by admin: bad memory"


def test_two_rollouts_share_the_budgets_and_never_hold_one_host_together():
    with RolloutRig("2") as site:
        site.add("a", "b", "c")
        site.begin(max_unavailable=1)
        site.begin("other")
        done = {"patch": [], "other": []}
        while offers := [(name, host) for name in done for host in site.offered(name)]:
            assert len({host for _, host in offers}) == len(offers) == len(site.cordoned()) <= 2
            name, host = offers[0]
            site.do(host, name)
            done[name].append(host)
        assert sorted(done["patch"]) == sorted(done["other"]) == ["a", "b", "c"]


def test_hosts_start_only_inside_the_window_and_may_end_outside_it(site):
    site.add("a", "b")
    assert f"{site.now():%a %H:%M}" == "Fri 08:00"
    site.begin(max_unavailable=1, window="Fri 09:10-09:20 Europe/Berlin")
    site.pass_time(599)
    assert site.cordoned() == [] and site.rollout().waiting_for == (
        "its window opens at 2027-01-15T08:10:00Z",
    )
    site.pass_time(700)
    assert site.do_all() == [["a"]]
    assert f"{site.rollout().opens_at:%d %H:%M}" == "22 08:10"
