"""The result of `cloud list`. Every receipt may hold one, so it imports little."""

from msgspec import Struct

from conductor.model.owner_tags import CloudScope, System


class CloudResource(Struct, frozen=True, kw_only=True):
    system: System
    part: str
    id: str
    owner: str  # Names the ledger's record, or the host of an instance.
    ledger: str  # That record's state, or "bound", or "no row".
    cloud: str  # Its status, "present", "missing", or "unknown" if the cloud did not answer.
    note: str = ""


class CloudListing(Struct, frozen=True):
    """The resources in the ledger, compared with what exists in the clouds."""

    items: list[CloudResource]
    searched: list[CloudScope]
    errors: list[str]
