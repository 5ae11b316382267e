"""What a rollout and its hosts say as data: the reason, since when, and whether a person is needed."""

from datetime import timedelta

from conductor.model.lifecycle.commands import LockHost
from conductor.model.rollouts.commands import PauseRollout
from conductor.model.rollouts.hosts import Result


def test_a_host_says_since_when_it_waits_even_after_a_restart(site):
    site.add("a")
    site.begin()
    began = site.now()
    site.pass_time(60)
    site.restart()
    (waiting,) = site.records()["a"].conditions
    assert (waiting.reason, waiting.since, waiting.needs_person) == ("ExecOffered", began, False)
    assert site.rollout().conditions == ()


def test_a_failed_host_and_its_rollout_need_a_person_and_say_what_to_run(site):
    site.add("a")
    site.begin()
    site.do("a", result=Result.FAILED, message="exit status 1")
    (failed,), stopped = site.records()["a"].conditions, site.rollout().conditions[0]
    assert failed.needs_person and failed.causes[0].reason == "ExecFailed"
    assert "'conductorctl rollout retry patch a'" in failed.advice()
    assert stopped.needs_person and str(stopped) == "stopped: 1 host failed (a)"
    assert "'conductorctl rollout show patch'" in stopped.advice()


def test_a_host_that_was_passed_over_names_who_has_it(site):
    site.add("a")
    site.must(LockHost("a"))
    site.begin()
    (passed_over,) = site.records()["a"].conditions
    assert (passed_over.causes[0].reason, str(passed_over)) == ("LockedByOther", "it is locked by admin")


def test_a_rollout_that_can_start_no_host_needs_a_person_only_after_ten_minutes(site):
    site.add("a")
    site.cluster.add_pod("bare", "a", controller=None)
    site.begin()
    assert [(each.subject, each.needs_person) for each in site.rollout().conditions] == [("a", False)]
    site.pass_time(660)
    stuck = site.rollout().conditions[0]
    assert (stuck.reason, stuck.needs_person) == ("RolloutStuck", True)
    assert site.now() - stuck.since == timedelta(seconds=660)


def test_a_paused_rollout_names_the_command_that_resumes_it(site):
    site.add("a")
    site.begin()
    site.must(PauseRollout("patch"))
    paused = site.rollout().conditions[0]
    assert paused.with_advice() == "paused by admin; run 'conductorctl rollout resume patch'"
