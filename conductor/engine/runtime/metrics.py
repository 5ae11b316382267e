"""The conductor's Prometheus metrics. None has a label for each host, so a large fleet costs no more."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_PREFIX = "kube_conductor"
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)

ACTIVE = Gauge(f"{_PREFIX}_active", "1 in the active conductor, and 0 in a standby.")
QUEUE_DEPTH = Gauge(f"{_PREFIX}_queue_depth", "Messages that wait for the conductor's thread.")
TURN_SECONDS = Histogram(
    f"{_PREFIX}_turn_seconds", "Time that one turn of that thread takes.", buckets=_SECONDS
)
COMMANDS = Counter(f"{_PREFIX}_commands", "Commands decided, dry runs apart.", ["command", "outcome"])
CASTS_DROPPED = Counter(f"{_PREFIX}_casts_dropped", "RPC casts that did not run.", ["cause"])
for _cause in ("expired", "rejected", "malformed"):
    CASTS_DROPPED.labels(_cause)  # An alert on an increase would miss the first one of a new series.
COMMAND_SECONDS = Histogram(
    f"{_PREFIX}_command_seconds", "Time from storing a command to deciding it.", buckets=_SECONDS
)
SYNC_SECONDS = Histogram(
    f"{_PREFIX}_sync_seconds",
    "Time from a change to a host until its Node is seen with it.",
    buckets=_SECONDS,
)
RULE_EVALUATIONS = Counter(
    f"{_PREFIX}_rule_evaluations", "Times that a changed Node was matched to the rules."
)
REPAIRS = Counter(f"{_PREFIX}_repairs", "Patches that undid someone else's change to a Node.")
HEALTH_DECISIONS = Counter(
    f"{_PREFIX}_health_decisions",
    "Decisions of health checks, to act or not.",
    ["check", "decision", "cause"],
)
