"""The base class and the exit codes of the subcommands of conductorctl and conductor-manage."""

import argparse
from enum import IntEnum
from typing import Any, ClassVar, NoReturn, Protocol

from conductor.command_line import ArgumentParser


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    UNFINISHED = 3


class BadUsage(Exception):
    """The command line is wrong, whatever the state of the inventory."""


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadUsage(message)


class Application(Protocol):
    """The part of the program that a command may use."""

    NAME: ClassVar[str]
    names: list[str]
    parser: Parser
    options: argparse.Namespace

    def load(self, name: str) -> "Command": ...


class Command:
    """A subcommand. A subclass's docstring is its help, and the first line appears in the command list."""

    name: ClassVar[str]  # These are the words that run it, as in "host lock".
    examples: ClassVar[tuple[str, ...]] = ()  # Each example is the text that follows the command's name.

    def __init__(self, app: Application) -> None:
        self.app = app

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        pass

    def take_action(self, args: argparse.Namespace) -> Any:
        """Run the command, and return an exit code or None."""
        raise NotImplementedError

    def run(self, args: argparse.Namespace) -> int:
        return int(self.take_action(args) or Exit.DONE)

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        examples = "\n".join(f"  {prog_name} {example}".rstrip() for example in self.examples)
        parser = Parser(
            prog=prog_name,
            description="\n".join(map(str.strip, (self.__doc__ or "").splitlines())),
            epilog=f"examples:\n{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.add_arguments(parser)
        return parser


def add_format(parser: argparse.ArgumentParser) -> None:
    """Add --format to a command that prints sentences, and not a table."""
    parser.add_argument("-f", "--format", choices=["text", "json"], default="text", help="default: text")
