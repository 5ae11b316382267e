"""The conditions that any operation or reconciler can have."""

from conductor.model.conditions.condition import Template

REQUEST_FAILED = Template("RequestFailed", "{error}")
COMMAND_REFUSED = Template("CommandRefused", "{error}")
INTERNAL_ERROR = Template(
    "InternalError", "internal error: {error}; see the conductor's log", "report the fault", needs_person=True
)
MORE = Template("More", "and {count} more")
# A migration keeps in this form what an earlier release stored as a sentence.
MIGRATED = Template("Migrated", "{text}")
