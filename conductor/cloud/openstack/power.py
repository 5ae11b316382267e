"""Reads and changes a server's power through Nova."""

from http import HTTPStatus

from conductor.cloud.openstack.project import Json, Project
from conductor.model.power.requests import MachinePower, PowerState, SetInstancePower, Signal
from conductor.model.requests import Failure, FailureKind

_STATES = {"ACTIVE": PowerState.ON, "SHUTOFF": PowerState.OFF}
_TASKS = {"powering-on": PowerState.ON, "powering-off": PowerState.OFF}
_TASK = "OS-EXT-STS:task_state"


def read(project: Project, server_id: str) -> MachinePower:
    """Return a server's power. It is unknown while Nova is at work on the server."""
    server = _get(project, server_id)
    state = None if server.get(_TASK) else _STATES.get(server["status"])
    return MachinePower(state or PowerState.UNKNOWN, server["id"])


def send(project: Project, request: SetInstancePower) -> None:
    action = "os-start" if request.signal is Signal.ON else "os-stop"
    try:
        project.nova.call("POST", f"/servers/{request.id}/action", json={action: None})
    except Failure as failure:
        if failure.status != HTTPStatus.CONFLICT:
            raise
        # Nova also refuses if the server is in that state already, or on its way there.
        server = _get(project, request.id)
        heading = _TASKS.get(server[_TASK]) if server.get(_TASK) else _STATES.get(server["status"])
        if heading is not request.signal.result:
            raise


def _get(project: Project, server_id: str) -> Json:
    if (server := project.nova.find(f"/servers/{server_id}", "server")) is None:
        raise Failure(f"{project.scope} has no instance {server_id}", 404, kind=FailureKind.DENIED)
    return server
