"""The names, versions and common arguments that RPC clients and the conductor share."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from conductor.model import limits

EXCHANGE = "kube-conductor"
CALLS = "conductor"
CASTS = "conductor-casts"
# The newest version that a conductor serves. A message carries the lowest one that it needs.
# A method's `since` and `fields_since` say which version added it and its arguments.
VERSION = "1.2"
FIRST_VERSION = "1.0"

SENT_AT = "sent_at"  # The key, in a cast's context, of the time at which it was sent.

PING = "ping"
WAKE = "wake"


class CommonArguments(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The arguments that every method takes in addition to its own."""

    deadline: Annotated[datetime, Meta(tz=True)] | None = None
    idempotency_key: Annotated[str, Meta(min_length=1, max_length=limits.TEXT_LENGTH)] | None = None
    dry_run: bool = False
    wait: Annotated[float, Meta(ge=0, le=60)] | None = None
