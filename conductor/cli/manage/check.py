"""conductor-manage check"""

import argparse
import difflib
import ssl
from collections.abc import Callable, Iterator

import oslo_messaging
import sqlalchemy as sa
from msgspec import Struct
from oslo_config import cfg

from conductor import conf
from conductor.cli import terminal
from conductor.cli.command import Exit, add_format
from conductor.cli.manage.cloud import check_clouds
from conductor.cli.manage.offline import Offline
from conductor.model.errors import ConductorError, Invalid, Refused, Unavailable
from conductor.model.machines import IsMachineKindServed
from conductor.model.requests import Failure
from conductor.model.words import counted, quoted
from conductor.rpc import broker, protocol
from conductor.rpc.line import Line
from conductor.store import inventory, lease, tables

_BROKER_TIMEOUT = 10


class Finding(Struct, frozen=True):
    subject: str
    ok: bool
    detail: str
    mend: str | None = None


def _configuration(command: Offline) -> str:
    settings = command.conf
    if mistakes := [line for path in settings.config_file for line in _unknown_options(path)]:
        raise Invalid("; ".join(mistakes))
    if certificate := settings.api.tls_cert_file:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                certificate, settings.api.tls_key_file, ""
            )
        except OSError as error:
            raise Invalid(f"[api] tls_cert_file and tls_key_file cannot be used: {error}") from None
    return ", ".join(settings.config_file) or "no file; every option has its default"


def _unknown_options(path: str) -> Iterator[str]:
    """oslo.config ignores them, so a misspelt one silently keeps its default."""
    sections: dict[str, dict[str, list[str]]] = {}
    cfg.ConfigParser(path, sections).parse()
    ours = {group: [opt.dest for opt in opts] for group, opts in conf.list_opts()}
    ours["DEFAULT"].append("transport_url")
    for section, options in sections.items():
        group = section if section == "DEFAULT" else section.lower()
        if group not in ours:
            yield from (f"[{section}] should be [{near}]" for near in _near(group, list(ours)))
            continue
        for name in sorted(options.keys() - set(ours[group])):
            near = _near(name, ours[group])
            if near or group != "DEFAULT":  # The oslo libraries keep options of their own there.
                yield f"[{section}] has no option {quoted(name)}{f' (it has {near[0]})' if near else ''}"


def _near(word: str, known: list[str]) -> list[str]:
    return difflib.get_close_matches(word, known, n=1, cutoff=0.8)


def _database(command: Offline) -> str:
    database = command.current_database()
    with database.writing() as connection:
        connection.execute(tables.header.update().where(sa.false()).values(audit_due=True))  # May we write?
        header, active = inventory.load_header(connection), lease.holder(database, connection)
    return f"{database} holds inventory {header.id}; {f'{active} is' if active else 'no conductor is'} active"


def _broker(command: Offline) -> str:
    settings = command.conf
    try:
        transport = broker.configured(settings)
    except Invalid:
        if settings.transport_url == "rabbit://":  # oslo.messaging's default, which names no host
            return "no transport_url; conductor-standalone needs none, but the other programs do"
        raise
    try:
        Line(transport, protocol.CASTS).ping(_BROKER_TIMEOUT)
    finally:
        broker.close(transport)
    hosts = oslo_messaging.TransportURL.parse(settings).hosts
    return f"{', '.join(host.hostname for host in hosts)} takes our messages"


def _cluster(command: Offline) -> str:
    uid = command.cluster.uid()
    try:
        with command.current_database().reading() as connection:
            bound = inventory.load_header(connection).cluster_uid
    except ConductorError:
        return f"{uid} answers"  # The database has a finding of its own.
    if bound not in (None, uid):
        raise Refused(
            f"the inventory is bound to cluster {bound}, and the kubeconfig leads to {uid}; "
            "to move it there on purpose, run 'conductor-manage rebind'"
        )
    return f"{uid} answers, and the inventory {'is' if bound else 'will be'} bound to it"


def _permissions(command: Offline) -> str:
    try:
        missing = command.cluster.missing_permissions()
    except (Failure, Invalid):
        raise Unavailable("they cannot be tested until the cluster answers") from None
    if missing:
        raise Refused(f"we may not {'; nor '.join(missing)}")
    if command.cluster.perform(IsMachineKindServed()):
        return "all are granted, and the Machine definition is installed"
    return "all are granted; the optional Machine definition is not installed"


# Each check says what it found, or raises. With it goes the way to mend a failure.
CHECKS: dict[str, tuple[Callable[[Offline], str], str]] = {
    "configuration": (_configuration, "correct the file; the sample configuration lists every option"),
    "database": (_database, "see that [database] connection names it, and that this user may write to it"),
    "broker": (
        _broker,
        "see that RabbitMQ runs, and that the user in transport_url may use its virtual host",
    ),
    "cluster": (_cluster, "see that [kubernetes] kubeconfig and context lead to it, with valid credentials"),
    "permissions": (
        _permissions,
        "apply etc/kubernetes/rbac.yaml, and bind its roles to the kubeconfig's user",
    ),
    "clouds": (check_clouds, "see that [openstack] and [aws] lead to valid credentials"),
}


class Check(Offline):
    """Test all that the service needs, and say how to mend what fails."""

    examples = ("--config-file /etc/kube-conductor/kube-conductor.conf", "-f json")

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add_format(parser)

    def take_action(self, args: argparse.Namespace) -> Exit:
        findings = []
        for finding in self._findings():
            findings.append(finding)
            if args.format == "text":
                terminal.say(f"{'ok' if finding.ok else 'FAILED':8}{finding.subject}: {finding.detail}")
                terminal.say(*[f"        to mend: {finding.mend}"] if finding.mend else [])
        if args.format == "json":
            terminal.say_json(findings)
        if failed := sum(not finding.ok for finding in findings):
            terminal.remark(f"{self.app.NAME}: {counted(failed, 'check')} failed")
        return Exit.FAILED if failed else Exit.DONE

    def _findings(self) -> Iterator[Finding]:
        for subject, (check, mend) in CHECKS.items():
            try:
                yield Finding(subject, True, check(self))
            except (ConductorError, Failure) as error:
                yield Finding(subject, False, str(error), mend)
            if "conf" not in vars(self):
                return  # Nothing else can be tested without it.
