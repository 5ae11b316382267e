"""One run of the simulation of health checks.

Machines fail while the network, the BMCs and the conductors do too. Then the faults stop, and every host must
come back into service.
"""

import contextlib
from random import Random

from conductor.model.errors import OutcomeUnknown, Unavailable
from conductor.model.health.commands import ResumeHealthCheck
from conductor.model.lifecycle.commands import UnlockHost
from conductor.model.power.requests import SetBmcPower
from conductor.store.commands.command_service import CommandOptions
from conductor.store.sql.lease import LeaseLost
from tests.simulation import faults
from tests.simulation.health import mishaps
from tests.simulation.health.neighbours import Neighbours
from tests.simulation.health.promise import Fencing
from tests.simulation.health.site import Datacenter
from tests.simulation.promises import require, stored
from tests.simulation.rig import ADMIN, Rig
from tests.simulation.simulation import STEPS
from tests.simulation.simulation import _choose as choose
from tests.simulation.simulation import _swarm as swarm

_REPAIRS = (("fence",), ("fence",), ("reboot", "fence"), ("lock", "reboot", "fence"), ("reboot",))
_FOR_A_PERSON = ("NotSeenOff", "RepairedTooOften")
_MAX_WAIT = 300
_ROUNDS_PER_SECOND = 6


class HealthSimulation(Rig):
    def __init__(self, seed):
        super().__init__(
            conductor={"poll_interval": 10, "lease_ttl": 12},
            health={"settle_time": 3, "cooldown": 5},
            lifecycle={"drain_deadline": 20, "max_unavailable": "100%"},
            power={"shutdown_timeout": 10, "change_timeout": 10},
        )
        random = Random(seed)
        self.seed, self.step, self.trace = seed, 0, []
        # The next four mean the same as in `Simulation`.
        self.delayed, self.stalled, self.missing_events, self.database_failure = [], {}, {}, None
        self.site, self._neighbours = Datacenter(self), None
        self.fencing = Fencing(self, self.site.servers)
        self._mishaps = swarm(random, mishaps.MISHAPS) | {mishaps.fail: 3}
        self._faults = swarm(random, faults.FAULTS)
        self._request_faults = swarm(random, faults.REQUEST_FAULTS)
        self._request_fault_rate = random.choice((0.01, 0.05)) if self._request_faults else 0
        self._crash_rate = random.choice((0, 0.05, 0.15))
        # Some machines have no system UUID, or share one.
        has_neighbours, odd_uuid = seed % 4 == 2, random.choice((None, None, None, None, "", "ab" * 16))
        self.site.add("w1", "w2", system_uuid=odd_uuid)
        self.site.add("w3", "w4")
        for name in ("w1", "w2"):
            self.cluster.add_pod(f"web-{name}", name)
        times = {"seconds": random.choice((0, 4)), "timeout": 20, "healthy_for": 5}
        self.site.watch(*random.choice(_REPAIRS), max_unhealthy=random.choice((1, 2, 4)), **times)
        if has_neighbours:
            self._neighbours = Neighbours(self)

    def note(self, *words):
        self.trace.append((self.clock.seconds, *words))

    def play(self, skipped=frozenset()):
        for self.step in range(STEPS):
            random = Random(self.seed * STEPS + self.step)
            self._ensure_leader()
            if self.step not in skipped:
                self._disturb(random)
            for _ in range(2):
                self._pass_a_second(random)
        self._converge()

    def send(self, command, caller=ADMIN):
        self.command_service.submit(command, CommandOptions(caller=caller))

    def turn(self, conductor):
        self.fencing.before_turn(conductor)
        sent, failure = len(self.in_flight), self.database_failure
        self.database_failure = None
        try:
            with self.database.failing(*failure) if failure else contextlib.nullcontext():
                super().turn(conductor)
        except (LeaseLost, Unavailable, OutcomeUnknown) as error:
            require(isinstance(error, LeaseLost) or "simulated" in str(error), 0, str(error))
            self.note(conductor.name, "stops leading:", repr(error))
            self.crash(conductor)
        for flight in self.in_flight[sent:]:
            if flight.request.writes:
                self.note(conductor.name, "sends", flight.request)
        self.fencing.after_turn(self.in_flight[sent:])
        if self._neighbours:
            self._neighbours.check()

    def deliver_request(self, flight):
        if not flight.delivered:
            self.fencing.deliver(flight, super().deliver_request)
            if isinstance(flight.request, SetBmcPower):
                self.note("the BMC gets", flight.request, "->", flight.result)

    def _disturb(self, random):
        if random.random() < 0.25:
            self.note(choose(random, self._mishaps)(self, random))
        if self._neighbours and random.random() < 0.3:
            self.note(self._neighbours.act(random))
        if self._faults and random.random() < 0.04:
            self.note("fault:", choose(random, self._faults)(self, random))
        if self.delayed and random.random() < 0.5:
            self.in_flight.append(self.delayed.pop(random.randrange(len(self.delayed))))

    def _pass_a_second(self, random):
        self.clock.seconds += 1
        self.bmcs.catch_up()
        for server in self.site.servers.values():
            server.tick()
        for _ in range(_ROUNDS_PER_SECOND):
            self._ensure_leader()
            for flight in list(self.in_flight):
                self.deliver_request(flight)
                self.deliver_reply(flight)
            for conductor in list(self.conductors):
                self._receive_events(conductor)
                if self._running(conductor) and (conductor.inbox or conductor.due <= self.clock.seconds):
                    self._turn_with_faults(conductor, random)

    def _receive_events(self, conductor):
        for watch in filter(self._running, (conductor.nodes, conductor.machines)):
            if self.step < self.missing_events.get(watch, 0):
                watch.miss_events()
            watch.read()
            conductor.receive(watch)

    def _turn_with_faults(self, conductor, random):
        sent, last_event = len(self.in_flight), self._last_event()
        self.turn(conductor)
        has_signalled = any(isinstance(each.request, SetBmcPower) for each in self.in_flight[sent:])
        if has_signalled and mishaps.swap_bmcs in self._mishaps and random.random() < 0.2:
            self.note(mishaps.swap_bmcs(self, random))
        for flight in self.in_flight[sent:]:
            if random.random() < self._request_fault_rate * (4 if flight.request.writes else 1):
                request_fault = choose(random, self._request_faults)
                self.note("fault:", request_fault.__name__.replace("_", " "), "of", flight.request)
                request_fault(self, flight, random)
        if conductor.engine and self._last_event() != last_event and random.random() < self._crash_rate:
            self.note("fault:", conductor.name, "crashes after a step")
            self.crash(conductor)

    def _last_event(self):
        return self.database.rows("SELECT max(id) FROM history")

    def _ensure_leader(self):
        if not self.conductors or self.conductors[-1] is not self.newest:
            self.note(self.start().name, "becomes the leader")

    def _running(self, thing):
        return self.stalled.get(thing, 0) <= self.step

    def _converge(self):
        self.note("the faults stop")
        self.database_failure = None
        self._ensure_leader()
        for conductor in self.conductors[:-1]:
            self.crash(conductor)
        self.in_flight += self.delayed
        self.conductors[-1].nodes.expire()
        self.send(ResumeHealthCheck("workers"))
        end = self.clock.seconds + _MAX_WAIT * (2 if self._neighbours else 1)
        while left := self._do_the_operators_part():
            require(self.clock.seconds < end, 4, f"not back in service: {left}; {self.site.view().decisions}")

    def _do_the_operators_part(self):
        """Mend the machines, and unlock what the check leaves to a person. Return what is still out."""
        for server in self.site.servers.values():
            server.frozen = server.deadlocked = server.broken = server.cut_off = False
            server.machine.switch(True)
        self.site.wait(10)
        for name, host in stored.hosts(self.database).items():
            holder = host.lock["by"] if host.lock else ""
            is_ours = holder == "admin" or (self._neighbours and self._neighbours.has_given_up(holder, name))
            if is_ours or self.site.phase(name) == "fenced" or self.site.cause(name) in _FOR_A_PERSON:
                self.send(UnlockHost(name))
        hosts = stored.hosts(self.database)
        left = self._neighbours.do_the_operators_part() if self._neighbours else []
        return left + [
            name
            for name, server in self.site.servers.items()
            if hosts[name].state != "unlocked" or server.node.cordoned or server.tainted
        ]
