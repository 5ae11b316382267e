"""The stored rules, kept ready for evaluation."""

from conductor.engine.runtime.context import Context
from conductor.model.rules.planner import RuleSet
from conductor.model.rules.rules import Rule


class CurrentRules:
    """A `RuleSet` that is built again only when a rule has changed."""

    def __init__(self, context: Context) -> None:
        self._rules = context.inventory.objects.of(Rule)
        self._built_from: object = []
        self._rule_set = RuleSet(())

    def get(self) -> RuleSet:
        if (
            inputs := [(rule.spec, rule.pause, rule.scope_keys) for rule in self._rules.values()]
        ) != self._built_from:
            self._built_from, self._rule_set = inputs, RuleSet(self._rules.values())
        return self._rule_set
