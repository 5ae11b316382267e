"""The conductor is killed, or deposed by a standby, after each turn of a rollout in turn."""

import itertools
import math
from collections import Counter

import pytest

from conductor.model.kubernetes.entries import ROLLOUT_PENDING
from conductor.model.rollouts.commands import ClaimRolloutHost, ReportRolloutHost
from conductor.model.rollouts.hosts import Result, Task
from conductor.store.sql.lease import LeaseLost
from tests.simulation import outsiders
from tests.simulation.rollouts.site import RolloutRig

HOSTS = ("a", "b")


class Interrupted(Exception):
    pass


class InterruptedSite(RolloutRig):
    """Its conductor is replaced after a given turn. The budgets let one host go, and are always checked."""

    def __init__(self, how):
        super().__init__("1")
        self.how, self.turns_left = how, math.inf
        self.ran = Counter()

    def turn(self, conductor):
        sent = len(self.in_flight)
        super().turn(conductor)
        self.turns_left -= 1
        if self.turns_left == 0:
            raise Interrupted(self.in_flight[sent:])

    def settle(self):
        try:
            super().settle()
        except Interrupted as interrupted:
            self._replace(self.newest, *interrupted.args)
            super().settle()

    def deliver_request(self, flight):
        super().deliver_request(flight)
        out = [host for host in HOSTS if host not in self.cluster.nodes or self.cluster.nodes[host].cordoned]
        assert len(out) <= 1 or self.turns_left == math.inf

    def _replace(self, old, last_requests):
        if self.how == "killed before its requests leave":
            self.in_flight = [each for each in self.in_flight if each not in last_requests]
        if self.how == "deposed":
            self.start()
            old.wake()
            with pytest.raises(LeaseLost):
                old.turn()
        self.crash(old)

    def work(self):
        """Do once what the kubelets, the machines and a runner have to do now."""
        outsiders.finish_terminating_pods(self.cluster)
        outsiders.renew_leases(self.cluster)
        for record in self.rollout().hosts:
            host, claim = record.host, f"claim at {self.moment}"
            if (
                record.offered
                and self.run(ClaimRolloutHost("patch", host, claim, task=record.offered)).outcome
            ):
                if record.offered is Task.EXEC:
                    self._install(host)
                self.must(ReportRolloutHost("patch", host, claim, result=Result.SUCCEEDED))
        self.pass_time(2)

    def _install(self, host):
        assert host not in self.cluster.nodes and host not in self.cluster.pods
        assert self.cluster.tokens
        self.ran[host] += 1
        self.cluster.add_node(host)


def roll_out(how, turn):
    """Run a rollout with every action and step. Return False if it ended before that turn."""
    with InterruptedSite(how) as site:
        site.add(*HOSTS)
        for host in HOSTS:
            site.cluster.add_pod(host, host)
            site.cluster.renew_lease(host)
        site.turns_left = turn
        site.begin(labels={"os": "new"}, reinstall=True, exec=True, check=True, soak=1)
        for _ in range(30):
            if site.rollout().state == "running":
                site.work()

        assert site.steps() == dict.fromkeys(HOSTS, "done"), turn
        assert site.ran == dict.fromkeys(HOSTS, 1), turn
        actions = Counter((event.host, event.action) for event in site.events())
        assert {actions[host, each] for host in HOSTS for each in ("reinstall", "unlock", "assign")} == {1}
        for host, node in site.cluster.nodes.items():
            assert (node.labels, node.cordoned, node.value(ROLLOUT_PENDING)) == ({"os": "new"}, False, None)
            assert site.host(host).lock is None
        return site.turns_left <= 0


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "how", ["killed before its requests leave", "killed with requests in flight", "deposed"]
)
def test_no_host_is_done_twice_missed_or_left_locked(how):
    turns = next(turn for turn in itertools.count(1) if not roll_out(how, turn))
    assert turns > 50
