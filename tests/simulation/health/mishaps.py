"""What happens to the machines, their BMCs and the check in a seed. Each returns a description."""

from conductor.model.health.commands import PauseHealthCheck, ResumeHealthCheck
from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.model.hosts.commands import UpdateHost
from conductor.model.lifecycle.commands import LockHost, UnlockHost
from conductor.model.power.requests import Signal
from conductor.model.status.commands import Resume


def _any(simulation, random):
    """Choose a server. The first is the likeliest, so that mishaps meet."""
    servers = list(simulation.site.servers.values())
    return random.choices(servers, (6, 2, 1, 1))[0]


def fail(simulation, random):
    server, how = _any(simulation, random), random.choice(("frozen", "deadlocked", "broken"))
    setattr(server, how, True)
    return f"{server.name} is {how}"


def flap(simulation, random):
    server, how = _any(simulation, random), random.choice(("deadlocked", "cut_off"))
    setattr(server, how, not getattr(server, how))
    return f"{server.name} is {'now' if getattr(server, how) else 'no longer'} {how}"


def partition(simulation, random):
    names = random.sample(sorted(simulation.site.servers), random.choice((0, 0, 1, 2, 4)))
    for name, server in simulation.site.servers.items():
        server.cut_off = name in names
    return f"the network cuts off {sorted(names) or 'nobody'}"


def switch_by_hand(simulation, random):
    server = _any(simulation, random)
    server.machine.switch(random.random() < 0.8)
    return f"someone makes sure that {server.name} is {'on' if server.machine.on else 'off'}"


def upset_bmc(simulation, random):
    server, how = _any(simulation, random), random.choice(("dead", "slow", "deaf", "lying", "well", "well"))
    machine = server.machine
    machine.dead, machine.lies, machine.delay = how == "dead", how == "lying", 7 * (how == "slow")
    machine.ignores = set(Signal) if how == "deaf" else set()
    return f"the BMC of {server.name} is {how}"


def swap_bmcs(simulation, random):
    machines = simulation.bmcs.machines
    one, other = (BmcAddress.parse(_any(simulation, random).address) for _ in range(2))
    machines[one], machines[other] = machines[other], machines[one]
    return f"the BMCs at {one} and {other} swap their addresses"


def mistype_address(simulation, random):
    server, other = _any(simulation, random), _any(simulation, random)
    simulation.send(UpdateHost(server.name, details={"bm_ip": other.address}))
    return f"{server.name} is given the first address of {other.name}"


def operate(simulation, random):
    name = _any(simulation, random).name
    choices = (
        UnlockHost(name),
        LockHost(name, reason="mine", unsafe=True),
        PauseHealthCheck("workers"),
        ResumeHealthCheck("workers"),
        Resume(),
    )
    simulation.send(command := random.choices(choices, (4, 0.5, 0.5, 3, 3))[0])
    return f"an operator sends {command}"


MISHAPS = {
    flap: 3,
    partition: 2,
    switch_by_hand: 2,
    upset_bmc: 2,
    swap_bmcs: 1,
    mistype_address: 0.7,
    operate: 3,
}
