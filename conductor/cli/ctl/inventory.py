"""conductorctl inventory export, diff, apply, validate and schema."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from conductor.cli import files, terminal
from conductor.cli.command import FORMAT, Argument, BadUsage, Exit, Flag, Repeated, Subcommand
from conductor.cli.ctl import arguments
from conductor.cli.ctl.change import ChangeCommand
from conductor.cli.ctl.client import ApiCommand, ApiRequest
from conductor.cli.program import explain, problem_of
from conductor.model.budgets.budgets import HostBudget
from conductor.model.errors import ConductorError, Invalid, Refused, TooLarge
from conductor.model.hosts.views import HostView
from conductor.model.inventory.commands import ApplyInventory, WantedBudget, WantedHost
from conductor.model.inventory.diffs import Difference, InventoryDiff
from conductor.model.inventory.files import export
from conductor.model.inventory.warnings import validate
from conductor.model.kubernetes.entries import EntryKey, Kind
from conductor.model.methods import Page
from conductor.model.records import replace
from conductor.model.rules.views import RuleView
from conductor.model.text import counted, listed, quoted

_EQUAL, _DIFFERENT, _ERROR = range(3)  # The exit codes of diff(1).
_EXPORT_FORMATS = (*files.FORMATS, "ansible")
_FILE_HELP = "YAML, JSON or CSV, or a directory of such files; - is standard input"
_RESPONSE_TIMEOUT = 600  # Long, so that [api] async_deadline decides how long a large file may take.


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"{quoted(name)} is not an encoding like utf-16 or cp1252") from None
    return name


_READING_OPTIONS = (
    Argument(
        "--input-format", help="default: by the end of the file's name, else yaml", choices=files.FORMATS
    ),
    Argument("--encoding", help="default: UTF-8, or for YAML and JSON also UTF-16", type=_encoding),
)
_FILE_ARGUMENTS = (
    Argument("file", "FILE", _FILE_HELP),
    Flag(
        "--prune",
        "also remove what the file leaves out, for the hosts, kinds and columns that it names; "
        "if it has a list of rules or budgets, delete those that are not in it",
    ),
    Flag("--require-nodes", "refuse a host that has never had a Node"),
    *_READING_OPTIONS,
)


class InventoryExportCommand(ApiCommand):
    """Print the hosts with their labels, taints and annotations, as a file to edit and apply.

    YAML and JSON have the rules and budgets too. CSV holds only hostnames and labels.
    The format ansible is for Ansible, and cannot be applied.
    """

    examples = ("> hosts.yaml", "-f csv > racks.csv", "-f ansible --group-by rack > ansible.yaml")
    takes = (
        Argument("--format", choices=_EXPORT_FORMATS, default="yaml", help="default: yaml", short="-f"),
        arguments.SELECTOR_FILTER,
        Repeated(
            "--group-by",
            "LABEL,...",
            "for ansible: make a group for each value of this label of the Nodes; may be repeated",
            action="extend",
            type=arguments.label_keys,
        ),
    )

    def take_action(self, args: argparse.Namespace) -> Exit:
        if args.format == "ansible":
            return self._for_ansible(args)
        if args.group_by:
            raise BadUsage("--group-by needs --format ansible")
        hosts = export(self.client.each("/hosts", HostView, selector=args.selector))
        lists = {} if args.selector else self._rules_and_budgets()
        data = files.format_named(args.format).write(hosts, **lists).encode()
        sys.stdout.buffer.write(data)
        terminal.remark(*(f"note: {note}" for note in _export_notes(hosts, data, args.format)))
        if args.format == "csv" and (left_out := [name for name, items in lists.items() if items]):
            terminal.remark(f"note: CSV leaves out the {' and '.join(left_out)}; YAML has them")
        return Exit.DONE

    def _for_ansible(self, args: argparse.Namespace) -> Exit:
        from conductor.cli.ctl import ansible  # It imports PyYAML, which the other commands may not need.

        found = self.client.each("/hosts", HostView, selector=args.selector, node_labels=True)
        hosts = [host for host in found if host.hostname or host.node_name]
        sys.stdout.write(ansible.write(hosts, args.group_by))
        if unused := [
            key for key in args.group_by if not any(key in ansible.labels_of(each) for each in hosts)
        ]:
            terminal.remark(f"note: no host has the label {listed(unused)}, so it makes no group")
        return Exit.DONE

    def _rules_and_budgets(self) -> dict[str, Sequence[object]]:
        rules = self.client.get("/rules", Page[RuleView]).items
        budgets = self.client.get("/budgets", Page[HostBudget]).items
        return {
            "rules": [each.spec() for each in rules],
            "budgets": [WantedBudget(**msgspec.structs.asdict(each)) for each in budgets],
        }


class InventoryDiffCommand(ApiCommand):
    """Show every change that applying a file would make, and everything for which it would be refused.

    It exits 0 if there is none, 1 if there is some, and 2 on any error.
    """

    examples = ("hosts.yaml", "inventory/ --prune --complete", "racks.csv -f json")
    takes = (*_FILE_ARGUMENTS, Flag("--complete", "also list the hosts that the file lacks"), FORMAT)

    def take_action(self, args: argparse.Namespace) -> int:
        try:
            body = _body(args, **({"complete": True} if args.complete else {}))
            request = ApiRequest("POST", "/inventory/diff", body, timeout=_RESPONSE_TIMEOUT)
            diff = self.client.send(request, InventoryDiff)
            if args.format == "json":
                terminal.say_json(diff)
            else:
                refusals = tuple(_with_file(refusal, args.file) for refusal in diff.refusals)
                lines = describe(replace(diff, refusals=refusals))
                # Standard output stays empty if nothing differs.
                (terminal.say if diff.differs else terminal.remark)(*lines)
        except Exception as error:  # The usual code for a failure, 1, would read as "different".
            if self.app.options.debug or isinstance(error, BrokenPipeError):
                raise
            _report(error, args)
            return _ERROR
        return _DIFFERENT if diff.differs else _EQUAL


class InventoryApplyCommand(ChangeCommand):
    """Make the inventory what a file or a directory says, in one change: all of it, or nothing.

    It adds hosts, adds and overwrites labels, taints and annotations, and sets rules and budgets.
    It never deletes a host.
    """

    examples = (
        "hosts.yaml",
        "inventory/ --prune --require-nodes --yes",
        "- --input-format json < hosts.json",
    )
    takes = _FILE_ARGUMENTS

    def request(self, args: argparse.Namespace) -> ApiRequest:
        return ApiRequest("POST", "/inventory/apply", _body(args), timeout=_RESPONSE_TIMEOUT)

    def take_action(self, args: argparse.Namespace) -> Exit:
        try:
            return super().take_action(args)
        except (Invalid, Refused, TooLarge) as error:
            _report(error, args)
            return Exit.FAILED


class InventoryValidateCommand(Subcommand):
    """Check inventory files for mistakes. It needs no server and no token.

    Each FILE is checked by itself, and the files of a directory together. It exits 1 if any has a mistake.
    """

    examples = ("inventory/", "hosts.yaml racks.csv")
    takes = (Argument("files", "FILE", _FILE_HELP, nargs="+"), *_READING_OPTIONS)

    def take_action(self, args: argparse.Namespace) -> Exit:
        return max(self._validate(file, args) for file in args.files)

    def _validate(self, file: str, args: argparse.Namespace) -> Exit:
        try:
            command = _read(file, args)
            _encode(command.arguments())
            notes = validate(command)
        except (ConductorError, OSError) as error:
            _print_faults(error, file, always_name=len(args.files) > 1)
            return Exit.FAILED
        lists = {"host": command.hosts, "rule": command.rules, "budget": command.budgets}
        contents = ", ".join(counted(len(items), noun) for noun, items in lists.items() if items is not None)
        terminal.say(f"{_title(file)} is valid: {contents}", *(f"note: {note}" for note in notes))
        return Exit.DONE


class InventorySchemaCommand(Subcommand):
    """Print the JSON Schema of an inventory file, with which an editor completes and checks it."""

    examples = ("> .inventory.schema.json",)

    def take_action(self, args: argparse.Namespace) -> None:
        from conductor.cli.files import schema

        terminal.say_json(schema.schema())


def _read(file: str, args: argparse.Namespace) -> ApplyInventory:
    gc.disable()  # Garbage collection would more than double the time for a large file, and free nothing.
    try:
        if file not in ("", "-") and Path(file).is_dir():
            from conductor.cli.files import directory

            return directory.read(Path(file), args.input_format, args.encoding)
        form = args.input_format or files.format_name(file)
        with contextlib.nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as stream:
            return files.read(stream, form, args.encoding)
    finally:
        gc.enable()


def _body(args: argparse.Namespace, **more_fields: object) -> msgspec.Raw:
    command = replace(_read(args.file, args), prune=args.prune, require_nodes=args.require_nodes)
    return _encode(command.arguments() | more_fields)


def _encode(fields: object) -> msgspec.Raw:
    body = msgspec.json.encode(fields)
    files.check_size("written out in full, the file", len(body))
    return msgspec.Raw(body)


def _title(file: str) -> str:
    return "standard input" if file == "-" else file


def _with_file(fault: str, file: str) -> str:
    """Put the file's name before a fault that names a place. The faults of a directory name their files."""
    return f"{_title(file)}, {fault}" if fault.startswith(("line ", "at ")) else fault


def _report(error: Exception, args: argparse.Namespace) -> None:
    if args.format == "json":
        terminal.say_json(problem_of(error))
    _print_faults(error, args.file)


def _print_faults(error: Exception, file: str, *, always_name: bool = False) -> None:
    """Print an error, with one line for each fault in the file."""
    for cause in explain(error).split("\n"):
        fault = _with_file(cause, file)
        terminal.remark(
            f"conductorctl: {f'{file}: ' if always_name and not fault.startswith(file) else ''}{fault}"
        )


def _export_notes(hosts: Sequence[WantedHost], data: bytes, form: str) -> Iterator[str]:
    """Yield a note for each way in which an exported file is incomplete or cannot be applied."""
    more = [host.name for host in hosts if host.taints or host.annotations or host.node_name]
    if form == "csv" and more:
        yield f"CSV leaves out the taints, annotations and Node names of {listed(more)}; YAML has them"
    if form == "csv" and (with_bmc := [host.name for host in hosts if host.bmc]):
        yield f"CSV leaves out the BMC addresses of {listed(with_bmc)}; YAML has them"
    try:
        files.check_size("the file", len(data))
        ApplyInventory(hosts=tuple(hosts))
    except ConductorError as error:
        yield f"this cannot be applied as it is: {error}"


def describe(diff: InventoryDiff) -> Iterator[str]:
    """Yield the lines of a diff. Values are shown whole, since two long ones may differ only at the end."""
    for each in diff.objects:
        yield _describe_change(f"{each.kind} {each.name}", each.old, each.new)
    without_node = {host.name for host in diff.without_node}
    for host in diff.hosts:
        remark = " (it has no Node)" if host.name in without_node else ""
        yield f"{'+' if host.added else '~'} host {host.name}{remark}"
        if host.bmc:
            yield f"    {_describe_change('bmc', host.bmc.old, host.bmc.new)}"
        for entry in host.entries:
            yield f"    {_describe_entry(entry)}{_remark(entry)}"
    yield from (f"? host {name} is not in the file" for name in diff.not_in_file)
    yield from (f"! refused: {refusal}" for refusal in diff.refusals)
    yield from (f"note: {note}" for note in diff.notes if note not in (diff.caution or ""))
    if diff.caution:
        yield f"caution: {diff.caution}"


def _describe_entry(entry: Difference) -> str:
    if entry.kind is not Kind.TAINT:
        return _describe_change(f"{entry.kind} {entry.key}", entry.old, entry.new)
    taint = EntryKey.parse(entry.kind, entry.key)
    sign = "+" if entry.old is None else "-" if entry.new is None else "~"
    sides = (taint.as_typed(value) for value in (entry.old, entry.new) if value is not None)
    return f"{sign} taint {' -> '.join(sides)}"


def _describe_change(what: str, old: str | None, new: str | None) -> str:
    if old is None:
        return f"+ {what} = {new!r}"
    return f"- {what} = {old!r}" if new is None else f"~ {what}: {old!r} -> {new!r}"


def _remark(entry: Difference) -> str:
    remarks = (
        entry.rule and f"by rule {entry.rule}",
        entry.overrides and f"overrides rule {entry.overrides}",
        entry.unmanaged and "overwrites someone else's value",
        entry.former and f"it was {entry.former.value!r} before it was ours",
    )
    return "".join(f" ({remark})" for remark in remarks if remark)
