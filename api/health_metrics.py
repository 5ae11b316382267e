"""The gauges of the health checks."""

from collections.abc import Iterable

from prometheus_client.core import GaugeMetricFamily

from conductor.model.health.repairs import RepairPhase
from conductor.model.health.views import HealthCheckView


def gauges(checks: Iterable[HealthCheckView]) -> list[GaugeMetricFamily]:
    def family(name: str, description: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"kube_conductor_health_{name}", description, labels=("check", *labels))

    covered = family("covered_hosts", "Hosts that a health check covers.")
    unhealthy = family("unhealthy_hosts", "Hosts that have one of a health check's conditions.")
    phases = family("hosts_by_phase", "Hosts, by a health check's latest decision about them.", "phase")
    held = family("held", "1 while a health check repairs none of its unhealthy hosts, by cause.", "cause")
    for check in checks:
        covered.add_metric([check.name], check.hosts)
        unhealthy.add_metric([check.name], check.unhealthy)
        for phase in RepairPhase:
            phases.add_metric([check.name, phase], check.phases.get(phase, 0))
        if check.hold:
            held.add_metric([check.name, check.hold.cause], 1)
    return [covered, unhealthy, phases, held]
