"""What an editor may do with rules.

A rule acts on Nodes that do not exist yet. So it is the rule itself that must fit the scope: its keys must be
the editor's, and its selector must be unable to match any host outside the editor's.
"""

from conductor.engine.runtime.access.scoped_caller import ScopedCaller
from conductor.model.errors import Forbidden
from conductor.model.methods import Command
from conductor.model.rules.commands import RuleCommand, SetRule
from conductor.model.rules.rules import Rule, RuleSpec


def check_command(caller: ScopedCaller, command: Command) -> None:
    if isinstance(command, RuleCommand):
        _check_owner(caller, caller.change.inventory.objects.of(Rule).get(command.rule))
    if isinstance(command, SetRule):
        _check_spec(caller, command.spec())


def check_rule(caller: ScopedCaller, name: str, new: Rule | None) -> None:
    change = caller.change
    _check_owner(caller, change.inventory.objects.of(Rule).get(name))
    if new is None:
        return
    _check_spec(caller, new.spec)
    # A host on which the entries are held still follows the rule, although it no longer matches.
    hosts = {**change.inventory.hosts, **change.hosts}.values()
    try:
        caller.check_hosts(
            [host for host in hosts if name in host.rules.held and name in host.rules.matching]
        )
    except Forbidden as refusal:
        advice = f"rule {name} is held there, so run 'conductorctl rule confirm {name}' first"
        raise Forbidden(f"{refusal}; {advice}", refusal.reason) from None


def _check_owner(caller: ScopedCaller, rule: Rule | None) -> None:
    if rule is None:
        return
    if rule.set_by != caller.name:
        raise caller.refusal(f"change rule {rule.name}", f"{rule.set_by} set it")
    _check_spec(caller, rule.spec)  # A revoked token's name can be given to one with fewer rights.


def _check_spec(caller: ScopedCaller, spec: RuleSpec) -> None:
    for flag in ("adopt", "lift_startup_taint", "trust_nodes"):
        if getattr(spec, flag):
            raise caller.refusal(f"have a rule with --{flag.replace('_', '-')}")
    caller.check_keys(spec.values())
    if not caller.scope.covers_selector(spec.parsed_selector):
        why = f"it could match the hosts of others, so its selector must include {caller.scope.selector}"
        raise caller.refusal(f"have rule {spec.name}", why)
