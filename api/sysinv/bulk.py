"""/v1/ihosts/bulk_add and bulk_export, which import and export hosts as XML."""

import contextlib
import io
import uuid
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from defusedxml import DefusedXmlException, ElementTree
from falcon.media import MultipartFormHandler

from api.exchange import Exchange
from api.sysinv import faults, fields, hosts
from conductor.model import limits
from conductor.model.errors import Busy, ConductorError, Invalid, OutcomeUnknown, Unavailable
from conductor.model.hosts.commands import AddHost
from conductor.model.records import replace
from conductor.model.text import escape_invisible, one_line, quoted

_BATCH = 50


def add(exchange: Exchange) -> dict[str, str]:
    """Add the hosts in an uploaded file.

    One malformed host rejects the whole file. Otherwise, each host is added or refused separately.
    """
    commands, errors = [], []
    for number, element in enumerate(_host_elements(_upload(exchange)), 1):
        try:
            commands.append(hosts.add_command(_fields(element)))
        except Invalid as error:
            errors.append(f"host {number}: {error}")
    if errors:
        return {"success": "", "error": "\n".join([*errors, "No host was added."])}

    added = []
    for command, failure in zip(commands, _add_all(exchange, commands), strict=True):
        name = command.hostname or command.details["mgmt_mac"]
        if failure:
            errors.append(f"{name}: {faults.text_of(failure)}")
        else:
            added.append(name)
    return {"success": "".join(f"\n {name}" for name in added), "error": "\n".join(errors)}


def export(exchange: Exchange) -> dict[str, str]:
    """Return every host, in order of id, as a file that `add` takes."""
    root = Element("hosts")
    for host in sorted(exchange.backend.reads.bare_hosts(), key=lambda host: host.id):
        element, shown = SubElement(root, "host"), fields.ihost(host)
        shown["location"] = shown["location"].get("locn")
        for name in ("hostname", *fields.DETAILS):
            if shown[name]:
                SubElement(element, name).text = shown[name]
    indent(root)
    text = escape_invisible(tostring(root, encoding="unicode"), lambda char: f"&#x{ord(char):X};")
    return {"content": f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'}


def _add_all(exchange: Exchange, commands: Sequence[AddHost]) -> Iterator[ConductorError | None]:
    """Run the commands, and yield the error of each, or None if it was applied.

    A whole batch is stored before any of it is awaited, which keeps the file's order and saves round trips.
    """
    command_service = exchange.backend.command_service
    for start in range(0, len(commands), _BATCH):
        batch = [
            (command, replace(exchange.command_options(), idempotency_key=str(uuid.uuid4())))
            for command in commands[start : start + _BATCH]
        ]
        stored = 0
        # The loop below meets the same error again, and reports it.
        with contextlib.suppress(Busy, Unavailable, OutcomeUnknown):
            for command, command_options in batch:
                command_service.submit(command, command_options, detached=False)
                stored += 1
        outage: ConductorError | None = None
        for position, (command, command_options) in enumerate(batch):
            if outage and position >= stored:
                yield outage
                continue
            try:
                # The idempotency key finds the command that was stored above.
                command_service.execute(command, command_options, wait=0)
            except (Unavailable, OutcomeUnknown) as error:
                outage = Unavailable("not tried, since the service is unavailable")
                yield error
            except ConductorError as error:
                yield error
            else:
                yield None
        if outage:
            yield from (outage for _ in commands[start + _BATCH :])
            return


def _upload(exchange: Exchange) -> bytes:
    data, content_type = exchange.data(), exchange.request.content_type or ""
    if content_type.lower().startswith("multipart/form-data"):
        with contextlib.suppress(ValueError):
            for part in MultipartFormHandler().deserialize(io.BytesIO(data), content_type, len(data)):
                if part.name == "file":
                    return part.stream.read()
    raise Invalid("send the XML file as the part named 'file' of a multipart/form-data body")


def _host_elements(document: bytes) -> list[Element]:
    try:
        root = ElementTree.fromstring(document)
    except DefusedXmlException:
        raise Invalid("the file declares XML entities, which are not allowed; write their text out") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise Invalid(f"the file is not valid XML: {one_line(str(error))}") from None
    found = root.findall("{*}host")
    if not 1 <= len(found) <= limits.HOSTS_PER_COMMAND:
        raise Invalid(
            f"the file must have from 1 to {limits.HOSTS_PER_COMMAND:,} <host> elements "
            f"directly under <hosts>, not {len(found):,}"
        )
    return found


def _fields(host: Element) -> dict[str, str]:
    """Return a host element's fields. Unknown and empty elements are ignored, as they are by sysinv."""
    given: dict[str, str] = {}
    for child in host:
        name, text = child.tag.rpartition("}")[2], " ".join("".join(child.itertext()).split())
        if text and (name == "hostname" or name in fields.DETAILS) and given.setdefault(name, text) != text:
            raise Invalid(f"it has two values for {name}: {quoted(given[name])} and {quoted(text)}")
    return given
