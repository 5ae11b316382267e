"""Looking up the ledger's records."""

from conductor.engine.runtime.context import Context
from conductor.model.cloud.ledger import ManagedResource


def live(context: Context) -> dict[str, ManagedResource]:
    return context.inventory.ledger.live
