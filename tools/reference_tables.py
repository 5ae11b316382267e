"""The manual's reference tables, made from the declarations."""

import importlib
import inspect
from collections.abc import Iterable

import msgspec
from generated_code import type_name

from api.native.commands import PREFIX, CommandParameters, DryRun
from api.native.routes import ROUTES
from conductor.cli.ctl import index
from conductor.cli.ctl.main import Conductorctl
from conductor.model.commands.registry import COMMANDS, QUERIES
from conductor.model.reasons import MEANINGS


def rest_routes() -> str:
    def fields(route) -> str:
        own = [kind for kind in route.query if kind not in (CommandParameters, DryRun)]
        in_query = (f"`?{field.name}`" for kind in own for field in _fields(kind, route.omitted))
        in_body = (f"`{field.name}`" for field in _fields(route.body, route.omitted)) if route.body else ()
        return ", ".join([*in_body, *in_query])

    rows = (
        (
            f"`{route.method} {route.path.removeprefix(PREFIX).replace(':path', '')}`",
            route.summary,
            fields(route),
            f"`{route.rule}`",
        )
        for route in sorted(ROUTES, key=lambda route: route.path)
    )
    return _table(("Route", "What it does", "Fields", "Rule"), rows)


def reasons() -> str:
    return _table(("`reason`", "Meaning"), ((f"`{reason}`", meaning) for reason, meaning in MEANINGS.items()))


def rpc_methods() -> str:
    # This import must come after the client's methods have been generated.
    from conductor.rpc.client import ConductorClient

    rows = []
    for name, method in inspect.getmembers(ConductorClient, inspect.isfunction):
        if name.startswith("_") or name == "close":
            continue
        signature, kind = inspect.signature(method), (COMMANDS | QUERIES).get(name)
        parameters = list(signature.parameters.values())[2:]
        positional = ", ".join(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)
        later = kind.fields_since if kind else {}
        keywords = ", ".join(
            f"`{each.name}`" + (f" ({later[each.name]})" if each.name in later else "")
            for each in parameters
            if each.kind is each.KEYWORD_ONLY
        )
        reply = "Receipt" if "options" in signature.parameters else type_name(signature.return_annotation)
        rows.append((f"`{name}({positional})`", keywords, f"`{reply}`", kind.since if kind else "1.0"))
    return _table(("Method", "Keywords", "Returns", "Since"), rows)


def cli_commands() -> str:
    program = Conductorctl()
    program.commands = importlib.reload(index).COMMANDS  # The index may have just been generated.
    common = {"--help", "--dry-run", "--yes", "--timeout", "--no-wait", "--format", "--column", "--long"}
    rows = []
    for name in program.commands:
        command = program.load(name)
        own = ArgumentRecorder()
        for argument in command.takes:
            argument.add_to(own)
        flags = ", ".join(f"`{flag}`" for flag in own.flags if flag not in common)
        words = ["HOST", command.item + "..." * command.repeats] if hasattr(command, "item") else own.words
        usage = " ".join([name, *words])
        rows.append((f"`{usage}`", command.__doc__.partition("\n")[0], flags))
    return _table(("Command", "What it does", "Options"), rows)


class ArgumentRecorder:
    """Stands in for a parser, and notes the arguments that a command adds to it."""

    def __init__(self) -> None:
        self.words, self.flags = [], []

    def add_argument(self, *names, metavar="", nargs=None, **_) -> None:
        if names[-1].startswith("-"):
            self.flags.append(names[-1])
        else:
            self.words.append({"?": "[{}]", "*": "[{}...]", "+": "{}..."}.get(nargs, "{}").format(metavar))

    def add_argument_group(self, *_, **__) -> "ArgumentRecorder":
        return self

    add_mutually_exclusive_group = add_argument_group


def _fields(kind: type, omitted: tuple[str, ...]) -> list[msgspec.structs.FieldInfo]:
    return [
        field for field in msgspec.structs.fields(kind) if field.name not in (*omitted, "limit", "marker")
    ]


def _table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [heading, *rows]
    text = ["| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines]
    return "\n".join([text[0], "|" + "---|" * len(heading), *text[1:]])
