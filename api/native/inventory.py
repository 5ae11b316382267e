"""The route that compares an inventory file with the inventory.

The database tells which hosts differ. Only the conductor knows the Nodes and what it would refuse, so it is
asked to try those hosts out. A file that equals the inventory therefore costs the conductor nothing.
"""

from api.exchange import Exchange
from conductor.model.errors import Unavailable
from conductor.model.history.events import Caller
from conductor.model.inventory import files, objects
from conductor.model.inventory.commands import DiffInventory, WantedHost
from conductor.model.inventory.diffs import InventoryDiff
from conductor.model.records import replace


def diff(exchange: Exchange) -> InventoryDiff:
    exchange.refuse_parameters()
    command, reads = exchange.body(DiffInventory), exchange.backend.reads
    hosts = reads.whole_hosts()
    caller = Caller(exchange.identity.name, scope=exchange.identity.scope)
    rule_diffs = objects.rule_diffs(command, ((v.spec(), v.set_by) for v in reads.rules.all().items), caller)
    stored = replace(
        files.diff(command, hosts, caller.scope),
        objects=(*rule_diffs, *objects.budget_diffs(command, reads.budgets().items)),
        not_in_file=files.not_in_file(command, hosts),
    )
    joined = files.by_name(host for host in hosts if host.node_uid)
    if not stored.hosts and not stored.objects and all(wanted.name in joined for wanted in command.hosts):
        return stored
    try:
        return _ask_conductor(exchange, _only_differences(command, stored))
    except Unavailable as error:
        if command.require_nodes:
            raise
        note = f"the file was not compared with the Nodes, nor checked for refusals, because {error}"
        return replace(stored, notes=(note,))


def _only_differences(command: DiffInventory, stored: InventoryDiff) -> DiffInventory:
    """Return the command with nothing but the name left of each host that does not differ."""
    differing = {host.name for host in stored.hosts}
    hosts = (
        each if each.name in differing else WantedHost(name=each.name, line=each.line, file=each.file)
        for each in command.hosts
    )
    return replace(command, hosts=tuple(hosts))


def _ask_conductor(exchange: Exchange, command: DiffInventory) -> InventoryDiff:
    if not exchange.backend.reads.has_conductor():
        raise Unavailable("no conductor is active")
    receipt = exchange.execute(command, dry_run=True)
    exchange.backend.command_service.discard(receipt.id)  # Readers must not be able to fill the journal.
    assert receipt.outcome and receipt.outcome.diff
    return receipt.outcome.diff
