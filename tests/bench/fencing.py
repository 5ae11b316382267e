"""The row for a health check that fences a host."""

import time

from conductor import conf
from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.model.power.requests import GetBmcPower, SetBmcPower, Signal
from conductor.power.bmcs import Bmcs
from tests.bench.figures import Line, Sample, in_turns, timed
from tests.testbed import wait_for

_DURATION = 2.0


def fence(subject):
    fleet, name = subject.fleet, subject.fenced_host
    bmcs, address = _driver(subject.bmc), BmcAddress.parse(subject.bmc.address(name))
    subject.synced(subject.http.patch(f"hosts/{name}", {"details": {"bm_ip": subject.bmc.address(name)}}))
    when = [{"type": "Ready", "status": "Unknown", "seconds": _DURATION}]
    subject.http.post("health-checks", {"check": "bench", "when": when, "repair": [{"remedy": "fence"}]})

    def switch(signal):
        """Make the fewest calls that confirm a change: read the UUID, send the signal, and read the state."""
        bmcs.perform(SetBmcPower(address, bmcs.perform(GetBmcPower(address)).machine_id, signal))
        while bmcs.perform(GetBmcPower(address)).state is not signal.result:
            pass

    def bare():
        seconds = timed(lambda: switch(Signal.FORCE_OFF))()
        switch(Signal.ON)
        return seconds

    def ours():
        with fleet.changes(name) as nodes:
            fleet.cluster.set_ready(name, None)
            deadline = time.perf_counter() + _DURATION
            next(node for node in nodes if node["spec"].get("taints"))
            seconds = time.perf_counter() - deadline
        switch(Signal.ON)
        fleet.cluster.set_ready(name, True)
        wait_for(lambda: subject.http.host(name)["node"] == "Ready")
        subject.synced(subject.http.post(f"hosts/{name}/unlock"))
        return seconds

    ours()  # The first round waits for the check's view to settle, and for the conductor to load its driver.
    fenced, floor = in_turns(subject.rounds, ours, bare)
    subject.http.delete("health-checks/bench")
    yield Line("from a condition's deadline to the taint", fenced, "the BMC's own calls", floor)
    yield Line(
        "the same, less the BMC's calls", Sample([each - floor.median for each in fenced.values]), at_most=1
    )


def _driver(bmc):
    configuration = conf.defaults()
    for name, value in bmc.options.items():
        configuration.set_override(name.removeprefix("power."), str(value), "power")
    return Bmcs(configuration)
