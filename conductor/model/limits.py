"""Stated limits on input, each well above real use."""

ENTRIES_PER_HOST = 1_000
ENTRIES_PER_COMMAND = 250_000  # hosts times keys
HOSTS_PER_COMMAND = 20_000
INVENTORY_BYTES = 16 * 1024 * 1024  # an inventory file, and the request that is made of it
ANNOTATION_BYTES = 256 * 1024  # Kubernetes' own limit, for all of an object's annotations together
SELECTOR_LENGTH = 4_096
DETAILS_PER_HOST = 64
TEXT_LENGTH = 255  # a detail, a reason, a user name, a request id, an idempotency key
PAGE_SIZE = 5_000
