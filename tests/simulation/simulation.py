"""One run of the simulation.

A seed chooses the cluster, the commands and the faults. Then the faults stop, and everything must converge.
"""

import contextlib
from datetime import timedelta
from random import Random

from conductor.model.cloud.commands import PurgeCloud
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.lifecycle.commands import DeleteHost, LockHost, PrepareJoin, UnlockHost
from conductor.model.lifecycle.join import ExtendToken
from conductor.model.status.commands import Resume
from tests.simulation import clouds, disruptions, faults, limited, operators, outsiders, standing_rules
from tests.simulation.checked import CheckedRig
from tests.simulation.promises import convergence, require, room, stored
from tests.simulation.rollouts import seeded

STEPS = 120
# A seed's remainder on division by KINDS says what it is about. The remaining kind is a general mix.
KINDS = 5
WITH_CLOUDS, LABEL_RACES, LIFECYCLES, BUDGETS = 0, 1, 2, 4
RULES = 8  # Half of the general seeds, those with this remainder on division by 2 * KINDS, have rules.
RULES_AND_ROLLOUTS = 9  # So do half of the seeds with rollouts: this is their remainder for 4 * KINDS.
ETCD_RESTORES = 7  # Every seventh seed, of whatever kind, also restores snapshots of etcd.
AUDIT_INTERVAL = 20
MAX_WAIT = 300  # Everything must converge within this many virtual seconds.
MAX_WAIT_FOR_ROLLOUTS = 900  # They get this much longer, since they take their hosts in turn.


def _swarm(random, weights, chance=0.65):
    """Return a random subset of the weights, each scaled at random.

    This is swarm testing: runs that omit some things and overdo others find more bugs than an even mix.
    """
    return {
        each: weight * random.choice((0.5, 1, 3))
        for each, weight in weights.items()
        if random.random() < chance
    }


def _choose(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


class Simulation(CheckedRig):
    def __init__(self, seed):
        random = Random(seed)
        super().__init__(
            audit={"interval": AUDIT_INTERVAL},
            cloud={"timeout": 5, "late_arrival": 15},
            conductor={"poll_interval": 10, "lease_ttl": 30},
            kubernetes={"workers": random.choice((5, 16))},
            lifecycle={"token_lifetime": 60, "drain_deadline": 20, "join_limit": random.choice((50, 86_400))},
        )
        self.seed, self.step = seed, 0
        self.names = operators.NAMES[: random.choice((1, 2, 2, 3))]
        self.delayed = []  # These requests are delayed until a later step delivers them.
        self.stalled = {}  # This has the step at which each stalled watch or conductor resumes.
        self.missing_events = {}  # This has the step until which each watch misses events.
        self._lose_wake = False
        self._commands = _swarm(random, operators.COMMANDS, 0.8) or operators.COMMANDS
        self._actions = _swarm(random, outsiders.ACTIONS)
        self._faults = _swarm(random, faults.FAULTS) | _swarm(random, faults.RARE_FAULTS, 0.15)
        self._request_faults = _swarm(random, faults.REQUEST_FAULTS)
        self._request_fault_rate = random.choice((0.05, 0.2, 0.4)) if self._request_faults else 0
        self._step_weights = {
            self._flow: random.choice((30, 60)),
            self._command: 18,
            self._outsider: random.choice((4, 15)) * bool(self._actions),
            self._fault: random.choice((3, 10)) * bool(self._faults),
            self._deliver_delayed: random.choice((2, 8)),
            self._client_gives_up: 2,
            self._wait: 6,
            self._deliver_for_a_while: 2,
        }
        self.kubelet_labels = {self.names[0]: {room.API_SERVER: ""}} if random.random() < 0.2 else {}
        self.provider_ids, self._binds_instances = {}, False
        if seed % KINDS == LABEL_RACES:
            self.names, self._commands = (
                self.names[:1],
                {operators.change_entry: 20, operators.pause_resume_or_audit: 1},
            )
            self._request_faults, self._request_fault_rate = (
                {**self._request_faults, faults.delay_past_timeout: 12},
                0.4,
            )
            self._step_weights[self._outsider] /= 3
        elif seed % KINDS == LIFECYCLES:
            self._commands = {**self._commands, operators.operate: 2 * sum(self._commands.values())}
            self._actions |= {outsiders.replace_node: 3, outsiders.run_pods: 4, outsiders.join: 8}
            self._request_faults, self._request_fault_rate = (
                {**self._request_faults, faults.delay_past_timeout: 8},
                0.25,
            )
            self._step_weights |= {
                self._outsider: 20,
                self._deliver_for_a_while: 12,
                self._deliver_delayed: 2,
            }
        elif seed % KINDS == WITH_CLOUDS:
            clouds.set_up(self, random)
            self._commands = {**self._commands, clouds.command: sum(self._commands.values())}
            self._actions |= _swarm(random, clouds.ACTIONS)
            self._step_weights[self._deliver_for_a_while] = 8
        elif seed % KINDS == BUDGETS:
            self._focus_on_budgets(random)
            if seed // KINDS % 2:
                self._add_rollouts(random)
        if seed % (2 * KINDS) == RULES or seed % (4 * KINDS) == RULES_AND_ROLLOUTS:
            self._focus_on_rules(random)
        if seed % ETCD_RESTORES == 0:
            self._faults[faults.snapshot_or_restore_etcd] = 2 + sum(self._faults.values()) / 2
            self._step_weights[self._fault] = 10
        if limited.is_in(seed):
            self.limited_sender = limited.SENDER
            self.kubelet_labels.setdefault(limited.HOST, {}).update(limited.HOST_LABELS)
        if random.random() < 0.6:
            self.cluster.install_crd()
        for name in self.names:
            self.add_node(name, labels=random.choice(({}, {"b": "x", "theirs": "1"})))
        for _ in range(4):
            outsiders.run_pods(self, random)
        if random.random() < 0.5:
            outsiders.change_budget(self, random)
        if random.random() < 0.8 or seed % KINDS in (LABEL_RACES, BUDGETS):
            self.submit(self.order(AdoptHosts(all=True, instances=self._binds_instances)))

    def _focus_on_budgets(self, random):
        self.names = operators.NAMES
        self.conf.set_override("max_unavailable", random.choice(("1", "2", "50%", "100%")), "lifecycle")
        disruptions.set_up(self, random)
        if random.random() < 0.4:
            self._binds_instances = True
            for name in self.names:
                clouds.new_instance(self, random, name)
        self._commands = {each: weight / 3 for each, weight in self._commands.items()}
        self._commands |= _swarm(random, disruptions.COMMANDS, 1) | {operators.pause_resume_or_audit: 2}
        self._actions = {each: weight / 2 for each, weight in self._actions.items()}
        self._actions |= _swarm(random, disruptions.ACTIONS, 0.85)
        self._step_weights |= {self._outsider: 25, self._command: 25, self._deliver_for_a_while: 8}

    def _focus_on_rules(self, random):
        self.names = operators.NAMES
        standing_rules.set_up(self, random)
        self._commands = {**self._commands, standing_rules.change_rule: sum(self._commands.values())}
        self._actions |= _swarm(random, standing_rules.ACTIONS, 1)
        self._step_weights |= {self._outsider: 20, self._deliver_for_a_while: 8}

    def _add_rollouts(self, random):
        """Run rollouts beside the locks, cordons and dying hosts, with time enough for hosts to finish."""
        self._commands = {each: weight / 8 for each, weight in self._commands.items()} | seeded.COMMANDS
        if random.random() < 0.7:  # With so few hosts, no control-plane host could usually go.
            self.kubelet_labels = {name: {"rack": each["rack"]} for name, each in self.kubelet_labels.items()}
        self._actions = {each: weight / 2 for each, weight in self._actions.items()}
        self._actions |= {disruptions.change_service: 6, disruptions.heal: 12}
        self._step_weights |= {self._outsider: 12, self._command: 16, self._run_rollouts: 25}

    def play(self, skipped=frozenset()):
        """Run the steps, and check that everything converges.

        Each step has its own random generator, so skipping one changes the others as little as possible.
        """
        for self.step in range(STEPS):
            if self.step not in skipped:
                random = Random(self.seed * STEPS + self.step)
                self._ensure_leader()
                _choose(random, self._step_weights)(random)
        self._converge()
        self.commands.check_results_again()

    def address_of(self, name):
        return f"10.9.0.1{name[-1]}"

    def add_node(self, name, labels=None, **fields):
        facts = {"addresses": (self.address_of(name),), "provider_id": self.provider_ids.get(name, "")}
        labels = {**self.kubelet_labels.get(name, {}), **(labels or {})}
        return self.cluster.add_node(name, labels=labels, **facts, **fields)

    def unanswered(self):
        return [*self.in_flight, *self.delayed]

    def wake(self):
        if not self._lose_wake:
            for conductor in self.conductors:
                conductor.wake()

    def _ensure_leader(self):
        if not self.conductors or self.conductors[-1] is not self.newest:
            self.start()

    def _running(self, thing):
        return self.stalled.get(thing, 0) <= self.step

    # The kinds of step

    def _flow(self, random):
        """Deliver replies and events in random order, and give a turn to each conductor that has work."""
        arrivals = [*self.in_flight, *((c, w) for c in self.conductors for w in (c.nodes, c.machines))]
        for each in random.sample(arrivals, len(arrivals)):
            if random.random() < 0.15:
                continue
            if not isinstance(each, tuple):
                self.deliver_request(each)
                self.deliver_reply(each)
            elif self._running(each[1]):
                if self.step < self.missing_events.get(each[1], 0) and random.random() < 0.8:
                    each[1].miss_events()
                each[1].read()
                each[0].receive(each[1], random.choice((1, None, None)))
        for conductor in random.sample(self.conductors, len(self.conductors)):
            if self._running(conductor) and (conductor.inbox or conductor.due <= self.clock.seconds):
                sent = len(self.in_flight)
                self.turn(conductor)
                for flight in self.in_flight[sent:]:
                    if random.random() < self._request_fault_rate * (1 if flight.request.writes else 0.5):
                        request_fault = _choose(random, self._request_faults)
                        self.note("fault:", request_fault.__name__.replace("_", " "), "of", flight.request)
                        request_fault(self, flight, random)
        self.clock.seconds += random.choice((0, 0.01, 0.1, 0.3))

    def _deliver_for_a_while(self, random):
        """Deliver and run turns for long enough that an operation makes progress."""
        for _ in range(10):
            self._ensure_leader()
            self._flow(random)
            self.clock.seconds += 0 if self.in_flight else 0.7

    def _run_rollouts(self, random):
        """Let the runners, the machines and the kubelets do what the rollouts wait for."""
        for command in seeded.runner_commands(self, f"claim {self.step}", seeded.any_result(random)):
            self.submit(self.order(command, sender="runner"))
        self.note("someone", seeded.reboot(self), "and", disruptions.run_controllers(self, random))
        self._deliver_for_a_while(random)

    def _command(self, random):
        self.commands.check_results(list(self.commands.orders.values())[-2:])
        order = self.order(
            _choose(random, self._commands)(self, random),
            sender=random.choice(("alice", "bob")),
            detached=random.random() < 0.4,
            keyed=random.random() < 0.3,
            dry_run=random.random() < 0.05,
            deadline=self.now() + timedelta(seconds=0.5) if random.random() < 0.05 else None,
        )
        with self._client_faults(random):
            self.submit(order)
        if random.random() < 0.5:
            self._flow(random)

    def _client_gives_up(self, random):
        """Have a client send a recent command again with the same idempotency key, or withdraw it."""
        if orders := list(self.commands.orders.values())[-3:]:
            order = random.choice(orders)
            with self._client_faults(random):
                if order.command_options.idempotency_key and random.random() < 0.7:
                    self.note(order.command_options.caller.request_id, "is sent again")
                    self.submit(order)
                elif order.acknowledged:
                    self.withdraw(order)

    @contextlib.contextmanager
    def _client_faults(self, random):
        """Sometimes lose the wake-up, or fail the database, while a client is served."""
        self._lose_wake = random.random() < 0.05
        with contextlib.ExitStack() as stack:
            if random.random() < 0.05:
                self.note(
                    "fault: the database fails a client:", how := random.choice(faults.DATABASE_FAILURES)
                )
                stack.enter_context(self.database.failing(how, random.randrange(3)))
            yield
        self._lose_wake = False

    def _outsider(self, random):
        if what := _choose(random, self._actions)(self, random):
            self.note("someone", what)

    def _fault(self, random):
        if what := _choose(random, self._faults)(self, random):
            self.note("fault:", what)

    def _deliver_delayed(self, random):
        if self.delayed:
            self.in_flight.append(flight := self.delayed.pop(random.randrange(len(self.delayed))))
            self.deliver_request(flight)
            self.deliver_reply(flight)

    def _wait(self, random):
        self.clock.seconds += random.choice((0.3, 1, 1, 3, 3, 12, 35))
        self.cluster.clean_tokens()

    # Convergence after the last step

    def _converge(self):
        self.note("the faults stop")
        self.database_failure = None
        self._ensure_leader()
        for conductor in self.conductors[:-1]:
            self.crash(conductor)
        for flight in self.delayed:
            self.time_out(flight)
        self.pass_time(1)
        self.in_flight += self.delayed

        end, pause = self.clock.seconds + MAX_WAIT + MAX_WAIT_FOR_ROLLOUTS * bool(self.rollouts.started), 1
        while True:
            outsiders.remove_obstacles(self)
            clouds.remove_obstacles(self)
            self.settle()
            self._do_the_operators_part()
            self.pass_time(pause)
            if not (left := list(convergence.differences(self))) and self._stays_quiet():
                require(not (back := list(self.ownership.leftovers())), 1, "; ".join(back))
                return
            require(self.clock.seconds < end, 4, "; ".join(left) or f"writes go on: {self.writes[-1:]}")
            pause = min(2 * pause, 15)

    def _stays_quiet(self):
        """Return whether nothing is written for a whole audit interval, except to extend a join token."""
        sent = len(self.writes)
        self.pass_time(AUDIT_INTERVAL + 1)
        quiet = all(isinstance(request, ExtendToken) for request in self.writes[sent:])
        return quiet and not self.consent.paused and not any(convergence.differences(self))

    def _do_the_operators_part(self):
        """Run the commands that the conductor says it is waiting for, and no others."""
        commands = [Resume()] if self.consent.paused else []
        for host in stored.hosts(self.database).values():
            if host.conflict:
                commands.append(AdoptHosts(names=(host.name,), take_over=True))
            elif host.state == "unlocking" and host.join_lapsed:
                commands.append(PrepareJoin(host.name))
            elif convergence.is_queued(host) and self.cluster.crd == "terminating":
                commands.append(UnlockHost(host.name))  # Its queued deletion may hold up the definition's.
            elif "last member" in host.waiting_for:
                commands.append(LockHost(host.name, force=True))
            elif "providerID" in host.waiting_for:
                commands.append(DeleteHost(host.name, keep_instance=True, unsafe=True))
        if any("awaits a purge" in line for line in self.cloud.differences()):
            commands.append(PurgeCloud(force=True))
        if ids := tuple(self.cloud.in_the_way()):
            commands.append(PurgeCloud(ids=ids))
        commands += standing_rules.confirmations(self)
        commands += seeded.operators_part(self)
        for command in commands:
            self.submit(self.order(command))
