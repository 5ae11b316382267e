"""The part of `conductor-manage check` that covers the BMCs. It sends nothing to them."""

from collections import defaultdict

from conductor.cli.manage.offline import Offline
from conductor.model.errors import ConductorError, Invalid
from conductor.model.power import drivers
from conductor.model.power.drivers import Bmc
from conductor.model.text import counted, listed
from conductor.power import bmcs, credentials
from conductor.store.reads import Reads


def check_bmcs(command: Offline) -> str:
    """Refuse unless the conductor has the driver, the credentials and the CA for every host's BMC."""
    options = command.conf.power
    if not options.credentials_file:
        # sysinv's hosts bring their BMCs' addresses along, whether or not anyone wants power control.
        return "no [power] credentials_file, so none is used"
    bmcs.load_driver()
    entries = credentials.load(options.credentials_file)
    for ca_file in sorted(filter(None, {options.ca_file, *(entry.ca_file for entry in entries)})):
        bmcs.check_ca_file(ca_file)
    try:
        hosts = Reads(command.current_database()).bare_hosts()
    except ConductorError:
        return f"{options.credentials_file} is valid"  # The database check reports this error.
    found = {host.name: target for host in hosts if isinstance(target := drivers.target_of(host), Bmc)}
    lacking = defaultdict(list)
    for name, target in sorted(found.items()):
        login = credentials.closest(entries, target.address.host, options.credentials_file)
        if login is None:
            lacking["no entry for"].append(name)
        elif target.address.scheme == "http" and not login.allow_http:
            lacking["no allow_http for"].append(name)
    if lacking:
        problems = (f"{what} the BMC of {listed(names)}" for what, names in lacking.items())
        raise Invalid(f"{options.credentials_file} has {', and '.join(problems)}")
    return f"{options.credentials_file} covers the BMCs of {counted(len(found), 'host')}"
