"""What a drain does with each pod, and what it tells the operator."""

from datetime import timedelta

import pytest

from conductor.model.hosts.locks import Drain
from conductor.model.kubernetes.selectors import Selector
from conductor.model.lifecycle import drain
from conductor.model.lifecycle.drain import Pod, PodDisruptionBudget
from tests.unit.model.samples import NOW

SOON, LONG_AGO = NOW + timedelta(seconds=30), NOW - timedelta(minutes=1)


def pod(name="web", **fields):
    return Pod(
        "default", name, f"uid-{name}", **{"controller": "ReplicaSet", "labels": {"app": "web"}} | fields
    )


def budget(name, allowed, namespace="default", selector="app=web"):
    return PodDisruptionBudget(namespace, name, Selector.parse(selector), allowed)


def plan(*pods, ready=True, **options):
    return drain.plan(pods, Drain(SOON, **options), ready, NOW)


def test_daemon_and_mirror_pods_stay_even_under_force():
    pods = [pod(controller="DaemonSet", local_storage=True), pod(mirror=True, controller=None)]
    result = plan(*pods, force=True)
    assert result.done and result.skipped == pods


@pytest.mark.parametrize(
    ("fields", "loss", "flag"),
    [
        ({"controller": None}, "no controller to replace it", "--delete-bare-pods"),
        ({"local_storage": True}, "local storage", "--delete-emptydir-data"),
    ],
)
def test_a_pod_that_would_lose_something_needs_force_unless_it_has_finished(fields, loss, flag):
    result = plan(pod(**fields), other := pod("other"))
    assert list(map(str, result.blockers)) == [f"pod default/web has {loss}; lock with {flag} to evict it"]
    assert result.evict == [other] and not result.done
    assert plan(pod(**fields), force=True).evict
    assert plan(pod(**fields, finished=True)).evict


@pytest.mark.parametrize(
    ("fields", "ready", "reason"),
    [
        ({"deletion_timestamp": SOON}, True, "is terminating"),
        ({"deletion_timestamp": SOON, "finalizers": ("a.io/b",)}, True, "is terminating"),
        (
            {"deletion_timestamp": SOON, "finalizers": ("a.io/b",), "finished": True},
            True,
            "by finalizer a.io/b",
        ),
        ({"deletion_timestamp": LONG_AGO, "finalizers": ("a.io/b",)}, True, "held by finalizer a.io/b"),
        ({"deletion_timestamp": SOON}, False, "but its Node is NotReady; add --force to stop waiting for it"),
        (
            {"deletion_timestamp": LONG_AGO},
            True,
            "after its grace period; add --force to stop waiting for it",
        ),
    ],
)
def test_a_terminating_pod_is_awaited_and_not_evicted_again(fields, ready, reason):
    result = plan(pod(**fields), ready=ready)
    assert not result.evict and not result.done and str(result.terminating[0]).endswith(reason)


def test_force_waits_for_a_live_kubelet_but_not_for_a_dead_one():
    assert not plan(pod(deletion_timestamp=SOON), force=True).done
    assert plan(pod(deletion_timestamp=SOON), force=True, ready=False).done
    assert plan(pod(deletion_timestamp=LONG_AGO), force=True).done
    assert plan(pod(deletion_timestamp=SOON), powered_off=True, ready=False).done


def test_a_budget_covers_matching_pods_of_its_own_namespace():
    budgets = [budget("ours", 0), budget("far", 0, namespace="other"), budget("db", 0, selector="app=db")]
    assert drain.budgets_of(pod(), budgets) == budgets[:1]


def test_a_preview_spends_a_budget_as_the_evictions_would():
    pods = [pod("a"), pod("b"), pod("pending", running=False), pod("agent", controller="DaemonSet")]
    assert drain.preview(plan(*pods), [budget("web", 1)], force=False) == [
        "would evict pod default/a",
        "would block: pod default/b is held by disruption budget web",
        "would evict pod default/pending",
        "would leave 1 DaemonSet or mirror pod",
    ]


def test_a_pod_under_two_budgets_can_only_be_deleted():
    (line,) = drain.preview(plan(pod(), force=True), [budget("one", 5), budget("two", 5)], force=True)
    assert line.startswith("would delete: pod default/web is under 2 disruption budgets (one, two)")
