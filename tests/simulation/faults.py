"""The faults that can occur between the conductors, their database and the servers."""

import dataclasses

from conductor.model.requests import Failure

DATABASE_FAILURES = ("statement", "lost commit", "unanswered commit")


# Faults that affect one request.


def lose_request(simulation, flight, _random):
    simulation.time_out(flight)
    simulation.in_flight.remove(flight)


def lose_reply(simulation, flight, _random):
    simulation.deliver_request(flight)
    lose_request(simulation, flight, _random)


def refuse(simulation, flight, random):
    status = random.choice((403, 429, 500, 503))
    flight.delivered, flight.result = True, Failure(f"answered {status}", status, retry_after=status == 429)


def delay(simulation, flight, _random):
    simulation.in_flight.remove(flight)
    simulation.delayed.append(flight)


def delay_reply(simulation, flight, random):
    simulation.deliver_request(flight)
    delay(simulation, flight, random)


def delay_past_timeout(simulation, flight, random):
    simulation.time_out(flight)
    delay(simulation, flight, random)


def repeat_request(simulation, flight, _random):
    simulation.delayed.append(dataclasses.replace(flight, awaited=False, is_copy=True))


def repeat_reply(simulation, flight, _random):
    simulation.deliver_request(flight)
    simulation.delayed.append(dataclasses.replace(flight))
    simulation.deliver_reply(flight)


REQUEST_FAULTS = {
    lose_request: 1,
    lose_reply: 2,
    refuse: 1,
    delay: 3,
    delay_reply: 3,
    delay_past_timeout: 4,
    repeat_request: 1,
    repeat_reply: 0.3,
}


# Faults that affect a watch, a conductor or the database. Each returns a description, or None.


def _watch(simulation, random):
    conductor = random.choice(simulation.conductors)
    watch = random.choice((conductor.nodes, conductor.nodes, conductor.machines))
    return watch, f"the {watch.kind} watch of {conductor.name}"


def stall_watch(simulation, random):
    """Delay a watch for some steps, so that the events or the list that it has read arrive stale."""
    watch, name = _watch(simulation, random)
    watch.read()
    simulation.stalled[watch] = simulation.step + random.choice((3, 10, 40))
    return f"{name} stalls"


def expire_watch(simulation, random):
    watch, name = _watch(simulation, random)
    watch.expire()
    if random.random() < 0.5:
        watch.read()
        simulation.stalled[watch] = simulation.step + random.choice((3, 10))
    return f"{name} gets 410"


def miss_events(simulation, random):
    """Make a watch drop events silently. A real watch does that only for a Node that we cannot decode."""
    conductor = random.choice(simulation.conductors)
    simulation.missing_events[conductor.nodes] = simulation.step + random.choice((3, 15, 100))
    return f"the nodes watch of {conductor.name} begins to miss events"


def lose_cluster(simulation, random):
    conductor = random.choice(simulation.conductors)
    conductor.nodes.lose()
    conductor.receive(conductor.nodes)
    simulation.stalled[conductor.nodes] = simulation.step + random.choice((2, 10))
    return f"{conductor.name} loses the cluster"


def crash(simulation, random):
    """Crash a conductor.

    Together with lost requests, this covers a crash between a commit and its requests.
    """
    simulation.crash(conductor := random.choice(simulation.conductors))
    return f"{conductor.name} crashes"


def fail_database(simulation, random):
    simulation.database_failure = (random.choice(DATABASE_FAILURES), random.randrange(8))
    return f"the database will fail a conductor: {simulation.database_failure}"


def depose(simulation, random):
    """Freeze the leader until its lease expires, and start another.

    The old one runs on until it finds out.
    """
    old = simulation.conductors[-1]
    simulation.stalled[old] = simulation.step + random.choice((1, 5, 15, 40))
    simulation.start()
    return f"{old.name} is deposed"


def freeze(simulation, random):
    conductor = random.choice(simulation.conductors)
    simulation.stalled[conductor] = simulation.step + random.choice((2, 8))
    return f"{conductor.name} freezes"


def back_up_or_restore(simulation, _random):
    return simulation.restore() if simulation.backup else simulation.back_up()


def snapshot_or_restore_etcd(simulation, _random):
    return simulation.restore_etcd() if simulation.etcd_snapshot else simulation.snapshot_etcd()


FAULTS = {
    stall_watch: 2,
    expire_watch: 1.5,
    miss_events: 1.5,
    lose_cluster: 0.5,
    crash: 1,
    fail_database: 1,
    depose: 1,
    freeze: 1,
}
RARE_FAULTS = {back_up_or_restore: 2}
