"""Describing a rollout's progress in words, and showing it as plain lines for a log or a pipe."""

import time
from collections.abc import Iterator, Sequence
from typing import Protocol

from conductor.cli import terminal
from conductor.model.conditions.rollouts import CHECK_FAILED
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


# Most waits are over in a moment, and would bury the rest. One is printed once it has lasted this long.
_NOTABLE_WAIT = 5


class Display(Protocol):
    def show(self, rollout: RolloutView, landed: Sequence[RolloutHostView]) -> None:
        """Show the rollout as it is now. `landed` has the hosts that have just left its `hosts`."""

    def note(self, line: str) -> None: ...

    def close(self) -> None: ...


class PlainLines:
    """Prints a line for each step that a host is seen at, and for each long wait."""

    def __init__(self) -> None:
        self._host_lines: set[str] = set()
        self._tally = ""
        self._waiting_since: dict[str, float] = {}
        self._printed_waits: set[str] = set()

    def show(self, rollout: RolloutView, landed: Sequence[RolloutHostView]) -> None:
        hosts = {host_line(host): host for host in (*landed, *rollout.hosts)}
        for line, host in hosts.items():
            if line not in self._host_lines:
                has_failed_check = host.step is HostStep.CHECKING and host.message
                terminal.remark(line, *(output_lines(host) if has_failed_check else ()))
        self._host_lines = set(hosts)
        if self._tally != tally(rollout):
            self._tally = tally(rollout)
            terminal.remark(", ".join(filter(None, (self._tally, time_left(rollout)))))
        self._show_long_waits(rollout)

    def note(self, line: str) -> None:
        terminal.remark(line)

    def close(self) -> None:
        pass

    def _show_long_waits(self, rollout: RolloutView) -> None:
        now = time.monotonic()
        self._waiting_since = {line: self._waiting_since.get(line, now) for line in _waits(rollout)}
        notable = [line for line, since in self._waiting_since.items() if now - since >= _NOTABLE_WAIT]
        terminal.remark(*(line for line in notable if line not in self._printed_waits))
        self._printed_waits = set(notable)


def _waits(rollout: RolloutView) -> Iterator[str]:
    yield from (f"waiting: {why}" for why in rollout.waiting_for)
    for host in rollout.hosts:
        if host.step in IN_FLIGHT and not (host.claimed_by and host.step is HostStep.ACTING):
            # A failed check is in the host's own line.
            yield from (
                f"{host.host}: waiting: {why}" for why in host.conditions if not CHECK_FAILED.find([why])
            )
