"""Errors in the format that sysinv's clients expect."""

import falcon
import msgspec

from conductor.model.errors import ConductorError, Refused


def text_of(error: ConductorError) -> str:
    """Return an error's text for someone who runs `system`, whose flags differ from conductorctl's."""
    return error.condition.with_advice(for_sysinv=True) if error.condition else str(error)


def send(response: falcon.Response, status: int, error: ConductorError, _request_id: str) -> None:
    response.data = msgspec.json.encode(_fault_body(response, status, error))


def send_to_uploader(response: falcon.Response, status: int, error: ConductorError, _request_id: str) -> None:
    """Send an error to `system host-bulk-add`, which ignores the status and prints only two fields."""
    texts = {"success": "", "error": text_of(error)}
    response.data = msgspec.json.encode(_fault_body(response, status, error) | texts)


def _fault_body(response: falcon.Response, status: int, error: ConductorError) -> dict[str, str]:
    """Set the response's status as sysinv would, and return the error's body."""
    response.status = 400 if isinstance(error, Refused) else status
    fault = {
        "faultcode": "Client" if status < 500 else "Server",
        "faultstring": text_of(error),
        "debuginfo": None,
    }
    # The fault is JSON inside a JSON string, because the CLI crashes on a nested object.
    return {"error_message": msgspec.json.encode(fault).decode()}
