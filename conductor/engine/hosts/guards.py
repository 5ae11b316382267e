"""The check that the commands of every capability make before they disturb a host."""

from conductor.model.errors import Refused
from conductor.model.hosts.host import Host
from conductor.model.reasons import Reason


def require_no_conflict(host: Host, verb: str) -> Host:
    """Return the host, or refuse the command if the host is in conflict."""
    if host.conflict:
        raise Refused(
            f"cannot {verb} {host.name}: it is in conflict, because {host.conflict}; "
            f"'conductorctl host adopt {host.name} --take-over' ends that",
            Reason.HOST_IN_CONFLICT,
        )
    return host
