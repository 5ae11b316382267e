"""What needs a person's attention among the rules, as a subject, a problem and a next step."""

from collections.abc import Iterator

from conductor.model.labels.entries import STARTUP_TAINT
from conductor.model.status.views import Status
from conductor.model.text import counted, listed, timestamp


def problems(status: Status) -> Iterator[tuple[str, str, str]]:
    for rule in status.rules_in_trouble:
        if pause := rule.pause:
            yield (
                f"rule {rule.name}",
                f"paused by {pause.by} at {timestamp(pause.at)}: {pause.reason}".removesuffix(": "),
                f"run 'conductorctl rule resume {rule.name}', which shows what would change, or delete it",
            )
            continue
        if rule.held:
            yield (
                f"rule {rule.name}",
                f"many Nodes lost a label that it selects on, so it is held on {counted(rule.held, 'host')}",
                f"bring the selected labels back, or agree with 'conductorctl rule confirm {rule.name}'",
            )
        if rule.conflicts:
            yield (
                f"rule {rule.name}",
                f"{counted(rule.conflicts, 'conflict')}, such as on {rule.conflict_details[0]}",
                f"'conductorctl rule show {rule.name}' lists them; change the rule or the other value",
            )
    if nodes := status.unconfigured_nodes:
        yield (
            f"{'Node' if len(nodes) == 1 else 'Nodes'} {listed(nodes)}",
            f"still tainted {STARTUP_TAINT.name}, since {timestamp(min(nodes.values()))}",
            "unless a pause, a conflict or a failing patch explains it, set a rule with --adopt and "
            "--lift-startup-taint that matches, or give the host an entry",
        )
