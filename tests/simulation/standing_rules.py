"""The commands and the outsiders' actions of the seeds that are about standing rules."""

from conductor.model.kubernetes.entries import STARTUP_TAINT
from conductor.model.kubernetes.nodes import Taint
from conductor.model.rules.commands import ConfirmRule, DeleteRule, PauseRule, ResumeRule, SetRule
from tests.scenarios.rules.steps import file_of
from tests.simulation.operators import ANNOTATIONS, LABELS, TAINTS, apply_file
from tests.simulation.promises import rules, stored

RULES = ("r1", "r2", "r3")
# Some of these select on the labels that rules and people set, which makes chains and circles.
SELECTORS = (None, "feature", "feature", "feature=1", "!feature", "a", "b=1", "!b")


def set_up(simulation, random):
    options = {"forget_after": random.choice((2, 20)), "hold_after_hosts": random.choice((0, 1, None, 10))}
    for name, value in options.items():
        simulation.conf.set_override(name, value, "rules")


def change_rule(simulation, random):
    name = random.choice(RULES)
    if name in simulation.consent.rules and random.random() < 0.5:
        return random.choice((DeleteRule, DeleteRule, ConfirmRule, PauseRule, ResumeRule))(name)
    rule = _some_rule(name, random)
    if random.random() < 0.7:
        return rule
    hosts = apply_file(simulation, random).hosts if random.random() < 0.6 else ()
    return file_of(rule, hosts=hosts, prune=random.random() < 0.4)


def _some_rule(name, random):
    def some(keys, chance):
        return {key: random.choice("12") for key in keys if random.random() < chance}

    selector, labels = random.choice(SELECTORS), some(LABELS, 0.5) | some([rules.PROTECTED], 0.25)
    return SetRule(
        name,
        selector=selector,
        all=selector is None,
        labels=labels,
        taints=some(TAINTS, 0.4),
        annotations=some(ANNOTATIONS, 0.2),
        adopt=not labels or random.random() < 0.5,
        overwrite=random.random() < 0.3,
        lift_startup_taint=random.random() < 0.4,
        trust_nodes=random.random() < 0.2,
    )


def label_feature(simulation, random):
    """Set or wipe a label, as Node Feature Discovery does."""
    name, value = random.choice(simulation.names), random.choice((None, "1", "2"))
    if name in simulation.cluster.nodes:
        simulation.cluster.edit_node(name, labels={"feature": value})
        return f"sets the feature of {name} to {value}"
    return None


def scale(simulation, random):
    """Take a Node away, or register one with the start-up taint, as an autoscaler does."""
    name = random.choice(simulation.names)
    if name in simulation.cluster.nodes:
        simulation.cluster.delete_node(name)
        return f"scales Node {name} away"
    labels = random.choice(({}, {"feature": "1"}))
    simulation.add_node(name, labels=labels, taints=[Taint(STARTUP_TAINT.key, STARTUP_TAINT.effect)])
    return f"registers Node {name} with the start-up taint and {labels}"


def confirmations(simulation):
    """Return the commands that end every pause of a rule, or else every hold."""
    if paused := rules.paused(simulation.database):
        return [ResumeRule(name) for name in paused]
    hosts = stored.hosts(simulation.database).values()
    held = {name for host in hosts for name in host.rules.get("held", ())}
    return [ConfirmRule(name) for name in sorted(held)]


ACTIONS = {label_feature: 6, scale: 5}
