"""Describing a rollout and its hosts in words, for the progress display and for 'rollout show'."""

from conductor.model.rollouts.hosts import IN_FLIGHT, HostStep
from conductor.model.rollouts.views import RolloutHostView, RolloutView
from conductor.model.text import counted, duration

TROUBLED = (HostStep.FAILED, HostStep.PASSED_OVER)
_OUTPUT_LINES = 10


def tally(rollout: RolloutView) -> str:
    """Return a line such as "12 of 60 hosts done, 1 failed"."""
    others = (f"{count:,} {step}" for step in (*TROUBLED, HostStep.SKIPPED) if (count := rollout.count(step)))
    return ", ".join((f"{rollout.count(HostStep.DONE):,} of {counted(rollout.total, 'host')} done", *others))


def time_left(rollout: RolloutView) -> str:
    return f"about {duration(rollout.seconds_left)} left" if rollout.seconds_left else ""


def progress(rollout: RolloutView) -> str:
    """Return the tally, with the number of hosts in flight and the time that is left."""
    in_flight = f"{count:,} in flight" if (count := rollout.count(*IN_FLIGHT)) else ""
    return ", ".join(filter(None, (tally(rollout), in_flight, time_left(rollout))))


def step(host: RolloutHostView) -> str:
    return f"{host.step} ({host.action})" if host.step is HostStep.ACTING else str(host.step)


def detail(host: RolloutHostView) -> str:
    """Return what a host waits for, or why it is at its step."""
    return "; ".join(host.waiting_for) or host.message


def host_line(host: RolloutHostView) -> str:
    """Return a line such as "worker-1: done in 4m10s"."""
    took = ""
    if host.step is HostStep.DONE and host.started_at and host.ended_at:
        took = f" in {duration((host.ended_at - host.started_at).total_seconds())}"
    return ": ".join(filter(None, (host.host, step(host) + took, host.message)))


def output_lines(host: RolloutHostView, limit: int = _OUTPUT_LINES) -> list[str]:
    """Return the last lines of a host's output, indented. A limit of 0 gives all that were kept."""
    if host.output_hidden:
        return ["  (its output is shown only to admins and to whoever started the rollout)"]
    return [f"  | {line}" for line in host.output.splitlines()[-limit:]]
