"""Routes that take a whole inventory."""

from api.exchange import Exchange, Route
from api.native.commands import PREFIX, command
from api.native.reads import Nothing
from conductor.model import inventory
from conductor.model.commands.inventory import ApplyInventory
from conductor.model.inventory import InventoryDiff


def diff(exchange: Exchange) -> InventoryDiff:
    exchange.query(Nothing)
    return inventory.diff(exchange.body(ApplyInventory), exchange.backend.reads.whole_hosts())


ROUTES = [
    command("POST", "/inventory/apply", ApplyInventory),
    Route(
        method="POST",
        path=f"{PREFIX}/inventory/diff",
        rule="diff_inventory",
        summary="List every change that applying this inventory would make.",
        answer=diff,
        for_readers=True,
        reply=InventoryDiff,
        body=ApplyInventory,
    ),
]
