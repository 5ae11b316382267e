"""Seeds keep the sixth promise, and with any one of its safeguards switched off, some seed breaks it."""

import contextlib
from unittest import mock

import pytest
from msgspec.structs import replace

from conductor.engine.lifecycle import locks
from conductor.engine.power import readings
from conductor.model.power import drivers, planner
from conductor.model.power.records import Comparison, Match
from conductor.model.power.requests import SetBmcPower
from tests.simulation import seeds
from tests.simulation.bmcs import ModelBmcs

SEEDS, BATCH, SEARCHED = 40, 10, 300


def run(seed):
    return seeds.run(seed, health=True)


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_the_promise_is_kept_and_every_host_comes_back(first):
    results = list(map(run, range(first, first + BATCH)))
    for result in results:
        if result.broken:
            pytest.fail(result.report(), pytrace=False)
    assert any("out-of-service" in line for result in results for line in result.lines())


def no_reading_for_the_taint():
    """Rely on the stored outcome of the request to power off."""
    return mock.patch.object(locks, "require_off", lambda change, host: None)


@contextlib.contextmanager
def the_bmcs_yes_is_believed():
    """Take a signal that the BMC has accepted for one that it has carried out."""
    real = planner.with_reading

    def believing(power, reading, timeouts):
        state = power.sent.signal.result if power.sent and power.sent.accepted else reading.state
        return real(power, replace(reading, state=state), timeouts)

    def only_read(change, host):
        target = drivers.require_target(host, "read the power of")
        change.awaited(target.read_request(), lambda: readings.read(change.context, host, target))

    with (
        mock.patch.object(planner, "with_reading", believing),
        mock.patch.object(locks, "require_off", only_read),
    ):
        yield


def no_comparison_of_uuids():
    return mock.patch.object(planner, "compare", lambda *_: Comparison(Match.CONFIRMED, ""))


def nothing_to_compare_is_a_match():
    real = planner.compare

    def lenient(*arguments):
        found = real(*arguments)
        return replace(found, match=Match.CONFIRMED) if found.match is Match.UNCONFIRMED else found

    return mock.patch.object(planner, "compare", lenient)


def no_comparison_with_the_signal():
    """Send a signal to whichever machine has the address by then."""
    real = ModelBmcs.perform

    def by_address(bmcs, request):
        if isinstance(request, SetBmcPower):
            request = replace(request, machine_id=bmcs.machines[request.address].uuid)
        return real(bmcs, request)

    return mock.patch.object(ModelBmcs, "perform", by_address)


# Each has a seed that is known to break the promise. If it no longer does, the search goes on from there.
SAFEGUARDS = {
    no_reading_for_the_taint: 0,
    the_bmcs_yes_is_believed: 9,
    no_comparison_of_uuids: 0,
    nothing_to_compare_is_a_match: 11,
    no_comparison_with_the_signal: 26,
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("switch_off", SAFEGUARDS, ids=lambda each: each.__name__)
def test_a_missing_safeguard_is_caught(switch_off):
    with switch_off():
        results = map(run, range(SAFEGUARDS[switch_off], SAFEGUARDS[switch_off] + SEARCHED))
        result = next((each for each in results if each.broken and each.broken.promise == 6), None)
    assert result, f"none of {SEARCHED} seeds broke promise 6"
    print(result.report(last=12))
    assert not run(result.seed).broken
