"""Reads and changes a machine's power through its BMC's Redfish API."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import urljoin

import requests
import sushy
import urllib3
from sushy import exceptions
from sushy.connector import Connector
from sushy.resources.system.system import System, SystemCollection

from conductor.model.errors import Invalid
from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.model.power.requests import GetBmcPower, MachinePower, PowerState, SetBmcPower, Signal
from conductor.model.requests import Failure, FailureKind
from conductor.model.text import listed, one_line, quoted
from conductor.power.credentials import BmcCredentials

_SYSTEMS = "/redfish/v1/Systems"
_STATES = {sushy.PowerState.ON: PowerState.ON, sushy.PowerState.OFF: PowerState.OFF}
_RESET_TYPES = {
    Signal.SHUT_DOWN: sushy.ResetType.GRACEFUL_SHUTDOWN,
    Signal.FORCE_OFF: sushy.ResetType.FORCE_OFF,
    Signal.ON: sushy.ResetType.ON,
}
# A BMC's 404 means a wrong address, and its 409 means "not now".
_KINDS = {404: FailureKind.DENIED, 409: FailureKind.BUSY, 412: FailureKind.DENIED}
_MAX_REDIRECTS = 3


def _direct() -> dict[str, Any]:
    return {"allow_redirects": False, "proxies": {"http": None, "https": None, "all": None}}


class _ConfinedConnector(Connector):  # type: ignore[misc]
    """A connector that talks to one BMC only.

    sushy's own would take the credentials wherever a redirect, a link in a reply or a proxy setting leads.
    """

    def __init__(
        self, address: BmcAddress, login: BmcCredentials, ca_file: str | None, timeout: float
    ) -> None:
        # sushy reads 1 as "one attempt". With any other value it repeats a POST whose answer was lost.
        super().__init__(
            address.origin, verify=ca_file or True, server_side_retries=1, default_request_timeout=timeout
        )
        self.set_http_basic_auth(login.username.encode(), login.password.encode())
        self.has_posted = False
        self._address = address

    def get(self, path: str = "", **options: Any) -> requests.Response:
        for _ in range(_MAX_REDIRECTS):
            path = self._own_url(path)
            response: requests.Response = super().get(path, **options, **_direct())
            if not response.is_redirect:
                return response
            path = urljoin(path, response.headers["Location"])
        raise Invalid("it redirects again and again")

    def post(self, path: str = "", **options: Any) -> requests.Response:
        url, self.has_posted = self._own_url(path), True
        response: requests.Response = super().post(url, **options, **_direct())
        if response.is_redirect and response.status_code != HTTPStatus.SEE_OTHER:
            raise Invalid("it answered the power change with a redirect, which is not followed")
        return response

    def _own_url(self, path: str) -> str:
        """Return the URL of a path or a link, or refuse it if it is not on this BMC."""
        origin = self._address.origin
        with contextlib.suppress(Invalid, ValueError):
            url = urllib3.util.parse_url(urljoin(origin, path))
            if BmcAddress.parse(f"{url.scheme}://{url.netloc}").origin == origin:
                return origin + url.request_uri
        raise Invalid(f"it refers to {quoted(path)}, where its credentials are not sent")


def perform(
    request: GetBmcPower | SetBmcPower, login: BmcCredentials, ca_file: str | None, timeout: float
) -> MachinePower | None:
    address = request.address
    connector = _ConfinedConnector(address, login, login.ca_file or ca_file, timeout)
    with contextlib.closing(connector), _as_failure(address, connector, login):
        system = System(connector, address.system_path or _only_system(connector))
        found = MachinePower(_STATES.get(system.power_state, PowerState.UNKNOWN), one_line(system.uuid or ""))
        if isinstance(request, GetBmcPower):
            return found
        if found.machine_id != request.machine_id:
            why = f"its system UUID has changed from {request.machine_id} to {found.machine_id}"
            raise Failure(why, HTTPStatus.PRECONDITION_FAILED)
        system.reset_system(_RESET_TYPES[request.signal])
        return None


def _only_system(connector: Connector) -> str:
    paths: list[str] = list(SystemCollection(connector, _SYSTEMS).members_identities)
    if len(paths) != 1:
        advice = f"; add the path of one to its address: {one_line(listed(paths))}" if paths else ""
        raise Invalid(f"it manages {len(paths)} systems{advice}")
    return paths[0]


@contextlib.contextmanager
def _as_failure(address: BmcAddress, connector: _ConfinedConnector, login: BmcCredentials) -> Iterator[None]:
    """Turn any error into a Failure whose kind says whether a power change may have been carried out."""
    try:
        yield
    except Exception as error:  # noqa: BLE001 - a malformed reply can make sushy raise anything.
        failure = _explain(error)
        why, is_unsent = str(failure), failure.kind is FailureKind.UNKNOWN and not connector.has_posted
        kind = FailureKind.BUSY if is_unsent else failure.kind
        # The reason is stored in the history, and a BMC's error may quote the request.
        why = why.replace(login.password, "***") if login.password else why
        raise Failure(f"BMC {address}: {one_line(why, 300)}", failure.status, kind=kind) from None


def _explain(error: Exception) -> Failure:
    cause = error.__context__
    match error:
        case Failure():
            return error
        case Invalid():
            return Failure(str(error), kind=FailureKind.MISCONFIGURED)
        case exceptions.AccessError():
            return Failure(f"it refused the credentials with {error.status_code}", error.status_code)
        case exceptions.HTTPError(status_code=status):
            return Failure(f"it answered {status}: {error.detail}", status, kind=_KINDS.get(status))
        case exceptions.InvalidParameterValueError() | exceptions.MissingActionError():
            return Failure("it does not offer this kind of power change", HTTPStatus.BAD_REQUEST)
        case exceptions.ConnectionError() if isinstance(cause, requests.Timeout):
            return Failure("it did not answer within [power] timeout")
        case exceptions.ConnectionError() if "CERTIFICATE_VERIFY_FAILED" in str(cause):
            why = f"its certificate is not trusted ({_root_cause(error)}); see [power] ca_file"
            return Failure(why, kind=FailureKind.MISCONFIGURED)
        case exceptions.ConnectionError():
            return Failure(f"there is no answer: {_root_cause(error)}")
        case OSError() if not isinstance(error, requests.RequestException):
            return Failure(str(error), kind=FailureKind.MISCONFIGURED)  # The CA file cannot be read.
    return Failure(f"its answer is not Redfish: {error}")


def _root_cause(error: BaseException) -> str:
    while error.__context__:
        error = error.__context__
    return getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)
