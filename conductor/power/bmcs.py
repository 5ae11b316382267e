"""Sends each request to its BMC, with the credentials that are meant for its address."""

import ssl
from types import ModuleType
from typing import TypeVar, cast

from oslo_config.cfg import ConfigOpts

from conductor.model.errors import Invalid
from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.model.power.requests import GetBmcPower, SetBmcPower
from conductor.model.requests import Failure, FailureKind, Request
from conductor.power import credentials
from conductor.power.credentials import BmcCredentials

T = TypeVar("T")


def load_driver() -> ModuleType:
    """Import the Redfish driver, which needs an optional library."""
    try:
        from conductor.power import redfish
    except ModuleNotFoundError as error:
        raise Failure(
            f"{error.name} is not installed; install kube-conductor with its extra 'redfish', "
            "as in: pip install '.[redfish]'",
            kind=FailureKind.MISCONFIGURED,
        ) from error
    return redfish


def check_ca_file(path: str) -> None:
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise Invalid(f"the CA file {path} cannot be used: {error.strerror}") from None


class Bmcs:
    def __init__(self, conf: ConfigOpts) -> None:
        self._options = conf.power

    def perform(self, request: Request[T]) -> T:
        """Send a request and return its result. This is thread-safe, and raises nothing but Failure."""
        assert isinstance(request, GetBmcPower | SetBmcPower)
        redfish = load_driver()
        try:
            login = self._credentials_for(request.address)
        except Invalid as error:
            raise Failure(str(error), kind=FailureKind.MISCONFIGURED) from None
        return cast(T, redfish.perform(request, login, self._options.ca_file, self._options.timeout))

    def _credentials_for(self, address: BmcAddress) -> BmcCredentials:
        """Read the file afresh, so that a new password needs no restart."""
        if not (path := self._options.credentials_file):
            raise Invalid("the conductor has no [power] credentials_file")
        if (login := credentials.find(path, address.host)) is None:
            raise Invalid(f"no entry of {path} has {address.host} among its addresses")
        if address.scheme == "http" and not login.allow_http:
            raise Invalid(
                f"{address} would get its password unencrypted; use https, or set allow_http in {path}"
            )
        return login
