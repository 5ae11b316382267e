"""Staying attached to a rollout: polling it, handing its offers to the runner, and showing its progress."""

import contextlib
import math
import signal
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from conductor.cli.ctl.client import Client
from conductor.cli.ctl.rollouts.progress import Display, PlainLines
from conductor.cli.ctl.rollouts.runner import MAX_OUTAGE, TRANSIENT_ERRORS, TaskRunner
from conductor.model.rollouts.hosts import IN_FLIGHT
from conductor.model.rollouts.rollout import ENDED, RolloutState
from conductor.model.rollouts.views import RolloutHostView, RolloutView
from conductor.model.text import listed

# One change is soon followed by the next, so the polls are frequent after a change, and then slow down.
_MIN_POLL, _MAX_POLL = 0.05, 1.0
_MAX_IDLE = timedelta(minutes=15)


class Attachment:
    """Follows a rollout until it ends or stops, the timeout has passed, or the user interrupts."""

    def __init__(
        self, client: Client, runner: TaskRunner, rollout: RolloutView, timeout: float | None
    ) -> None:
        self._client, self._runner, self._rollout = client, runner, rollout
        self._deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._changed_at = self._answered_at = time.monotonic()
        self._outage: str | None = None
        self._interrupted = False

    def follow(self) -> RolloutView:
        """Return the rollout as it was last seen, once every command that was begun has been reported."""
        with self._handling_signals(), contextlib.closing(self._display()) as display:
            try:
                self._poll_until_over(display)
            finally:
                self._runner.finish()
            self._poll(display)
        if self._runner.error:
            raise self._runner.error
        return self._rollout

    def _poll_until_over(self, display: Display) -> None:
        runner, has_said_so = self._runner, False
        while True:
            runner.reported.clear()
            self._poll(display)
            now = time.monotonic()
            runner.leaving |= now >= self._deadline or now - self._answered_at > MAX_OUTAGE
            if not (busy_with := runner.busy_with) and (runner.leaving or self._is_over()):
                return
            if runner.leaving and not has_said_so:
                how = "a second Ctrl-C" if self._interrupted else "Ctrl-C, twice,"
                display.note(
                    f"leaving once the commands for {listed(busy_with)} have ended; {how} stops them"
                )
                has_said_so = True
            runner.reported.wait(min(max((now - self._changed_at) / 10, _MIN_POLL), _MAX_POLL))

    def _poll(self, display: Display) -> None:
        while self._runner.warnings:
            display.note(f"warning: {self._runner.warnings.popleft()}")
        try:
            rollout = self._client.get(f"/rollouts/{self._rollout.name}", RolloutView)
            self._runner.take_offers(rollout)
            landed = self._no_longer_shown(rollout)
        except TRANSIENT_ERRORS as error:
            if not self._outage:
                display.note(f"waiting: {error}")
            self._outage = str(error)
            return
        if self._outage:
            display.note("the API answers again")
        self._outage, self._answered_at = None, time.monotonic()
        if rollout != self._rollout:
            self._changed_at = time.monotonic()
        self._rollout = rollout
        display.show(rollout, landed)

    def _no_longer_shown(self, rollout: RolloutView) -> list[RolloutHostView]:
        """Fetch the hosts that the last poll showed and this one does not, to say what became of them."""
        gone = {host.position for host in self._rollout.hosts} - {host.position for host in rollout.hosts}
        if not gone:
            return []
        path, span = f"/rollouts/{rollout.name}/hosts", max(gone) - min(gone) + 1
        hosts = self._client.each(path, RolloutHostView, span, marker=min(gone) - 1 or None)
        return [host for host in hosts if host.position in gone]

    def _is_over(self) -> bool:
        """Return whether there is no point in staying."""
        rollout = self._rollout
        if rollout.count(*IN_FLIGHT):
            return False
        if rollout.state in ENDED or rollout.state is RolloutState.STOPPED:
            return True
        # A runner stays through a pause or a closed window, because the rollout cannot go on without it.
        if self._runner.commands or self._deadline < math.inf:
            return False
        is_long_idle = rollout.idle_since is not None and datetime.now(UTC) - rollout.idle_since > _MAX_IDLE
        return rollout.state is RolloutState.PAUSED or rollout.opens_at is not None or is_long_idle

    def _display(self) -> Display:
        if sys.stderr.isatty():
            from conductor.cli.ctl.rollouts.live import LiveDisplay

            return LiveDisplay()
        return PlainLines()

    @contextlib.contextmanager
    def _handling_signals(self) -> Iterator[None]:
        """Let the running commands end after a first signal, and stop them after a second."""

        def interrupt(number: int, _: object) -> None:
            # A terminal that closes may send SIGHUP twice, and nobody has asked for the commands to stop.
            self._runner.stopping |= self._interrupted and number != signal.SIGHUP
            self._runner.leaving = self._interrupted = True

        with contextlib.ExitStack() as restore:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is not signal.SIG_IGN:  # nohup ignores SIGHUP.
                    restore.callback(signal.signal, number, signal.signal(number, interrupt))
            yield
