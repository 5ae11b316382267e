"""The checks on an inventory file that need no server, beyond those that reading it makes."""

from msgspec.structs import replace

from conductor.model import limits
from conductor.model.errors import Refused
from conductor.model.hosts.references import is_uuid
from conductor.model.inventory import files, spellings, warnings
from conductor.model.inventory.commands import ApplyInventory
from conductor.model.inventory.line_errors import LineErrors
from conductor.model.rules.rules import in_order


def validate(command: ApplyInventory) -> list[str]:
    """Raise `Invalid` for whatever an empty inventory would refuse. Otherwise, return any warnings."""
    errors = LineErrors()
    for host in command.hosts:
        if sum(map(len, host.kinds().values())) > limits.ENTRIES_PER_HOST:
            errors.add_for(
                host, f"{host.name} has over {limits.ENTRIES_PER_HOST:,} labels, taints and annotations"
            )
        size = sum(len((key + value).encode()) for key, value in (host.annotations or {}).items())
        if size + limits.RESERVED_ANNOTATION_BYTES > limits.ANNOTATION_BYTES:
            errors.add_for(host, f"{host.name} has over {limits.ANNOTATION_BYTES:,} bytes of annotations")
    # Only the server can tell which host a uuid means.
    named = replace(command, hosts=tuple(host for host in command.hosts if not is_uuid(host.name)))
    changes = files.plan(named, (), errors)
    try:
        in_order(each.spec() for each in command.rules or ())
    except Refused as circle:
        errors.add(None, circle)
    errors.check()
    traces = warnings.spreadsheet_traces(command, [files.host_diff(each) for each in changes])
    return [*spellings.check_file(command, changes, set(), errors), *traces]
