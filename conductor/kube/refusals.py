"""Turns an error response from the API server, or from a proxy in front of it, into a `Failure`."""

import re
from http import HTTPStatus

from conductor.kube.wire import Wire
from conductor.model.requests import Failure, FailureKind
from conductor.model.text import one_line

_LONGEST_RETRY_AFTER = 300
# A webhook chooses its own status code, so only the API server's wording tells that one was involved.
_WEBHOOK = re.compile(r'admission webhook "|failed calling webhook "')


class _Cause(Wire):
    field: str = ""
    message: str = ""
    reason: str = ""


class _Details(Wire):
    name: str = ""
    kind: str = ""
    causes: list[_Cause] | None = None
    retry_after_seconds: int = 0


class ApiStatus(Wire):
    kind: str = ""
    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details | None = None


def failure(method: str, path: str, code: int, status: ApiStatus, retry_after: str = "") -> Failure:
    details = status.details or _Details()
    causes = details.causes or []
    words = [status.message or _phrase(code)]
    words += [cause.message for cause in causes if cause.reason == "DisruptionBudget"]
    message = one_line(f"{method} {path} answered {code}: {' '.join(words)}")

    if code == HTTPStatus.NOT_FOUND:
        genuine = status.kind == "Status" and status.reason == "NotFound"
        is_absent = genuine and _is_about(path, details)
        return Failure(message, code) if is_absent else Failure(message, kind=FailureKind.NOT_SERVED)
    if code == HTTPStatus.UNPROCESSABLE_ENTITY and any(cause.field == "metadata.uid" for cause in causes):
        code = HTTPStatus.CONFLICT.value  # Another object with the same name has replaced ours.
    wait = int(retry_after[:9]) if retry_after.isdecimal() else details.retry_after_seconds
    kind = FailureKind.BUSY if code == HTTPStatus.UNAUTHORIZED else None  # The credentials may be renewed.
    if _WEBHOOK.search(status.message):
        kind = FailureKind.DENIED
    return Failure(message, code, min(wait, _LONGEST_RETRY_AFTER), kind=kind)


def _is_about(path: str, details: _Details) -> bool:
    """Return whether the 404 is about the object at `path`, or about the namespace that would hold it."""
    return bool(details.name) and f"/{details.kind}/{details.name}/" in f"{path}/"


def _phrase(code: int) -> str:
    return next((known.phrase for known in HTTPStatus if known == code), "no reason given")
