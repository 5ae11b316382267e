"""The rule and the rollouts that work on the same hosts as the health check, in one seed of four."""

from conductor.model.access import Role, Scope
from conductor.model.history.events import Caller
from conductor.model.rollouts.commands import (
    AbortRollout,
    ResumeRollout,
    RetryRolloutHosts,
    SkipRolloutHosts,
    StartRollout,
)
from conductor.model.rollouts.hosts import Result
from conductor.model.rules.commands import SetRule
from tests.simulation.promises import require, stored
from tests.simulation.rollouts import seeded

_RULE = SetRule("pools", all=True, adopt=True, labels={"pool": "a"}, taints={"pool:PreferNoSchedule": "a"})
_CALLERS = (Caller("admin"), Caller("bob", scope=Scope(Role.MAINTAINER, selector="pool=a")))


class Neighbours:
    def __init__(self, simulation):
        self._simulation = simulation
        self._holders, self._last_event = {}, 0
        simulation.site.run(_RULE)

    def act(self, random):
        """Start or steer a rollout, and do its runner's part."""
        simulation = self._simulation
        if rollouts := seeded.unfinished(simulation):
            name = rollouts[0]["name"]
            choices = (ResumeRollout(name), RetryRolloutHosts(name), AbortRollout(name))
            command = random.choices(choices, (6, 3, 0.5))[0]
        else:
            command = StartRollout(
                f"r{simulation.step}",
                all=True,
                **random.choice(({"reboot": True}, {"exec": True}, {"exec": True, "reboot": True})),
                max_unavailable=random.choice((1, 2)),
                host_timeout=random.choice((40, 100)),
                max_failures=random.choice((1, 4)),
            )
        simulation.send(command, random.choice(_CALLERS))
        for each in seeded.runner_commands(simulation, f"claim {simulation.step}", seeded.any_result(random)):
            simulation.send(each)
        return f"an operator sends {command}"

    def check(self):
        """Check that a rollout and the health check never unlock a host that someone else holds."""
        database = self._simulation.database
        for event in stored.events(database, self._last_event):
            self._last_event = event.id
            if event.action == "unlock" and event.actor.startswith(("rollout/", "health/")):
                holder = self._holders.get(event.host)
                require(
                    holder == event.actor, 3, f"{event.actor} unlocked {event.host}, which {holder} holds"
                )
        self._holders = {name: host.lock["by"] for name, host in stored.hosts(database).items() if host.lock}

    def do_the_operators_part(self):
        """Send what the rollouts wait for, and return all that has not converged."""
        simulation, left = self._simulation, []
        for command in seeded.runner_commands(simulation, f"claim {simulation.moment}", Result.SUCCEEDED):
            simulation.send(command)
        for rollout in seeded.unfinished(simulation):
            name = rollout["name"]
            if failed := [
                each["host"] for each in seeded.stored_hosts(simulation, name) if _needs_a_person(each)
            ]:
                simulation.send(SkipRolloutHosts(name, tuple(failed)))
            simulation.send(ResumeRollout(name))
            left.append(f"rollout {name}, which is {rollout['state']}: {rollout.get('waits')}")
        for name, server in simulation.site.servers.items():
            if not _RULE.spec().values().items() <= stored.contents(server.node).items():
                left.append(f"the rule's entries on {name}")
        return left

    def has_given_up(self, holder, name):
        """Return whether this holder is a rollout that has left the host's lock to a person."""
        records = seeded.stored_hosts(self._simulation, holder.removeprefix("rollout/"))
        return any(each["host"] == name and each.get("step") in ("failed", "skipped") for each in records)


def _needs_a_person(record):
    return record.get("step") == "failed" or ("step" not in record and "not_before" in record)
