"""What every subcommand of both programs shares."""

import argparse
import textwrap
from enum import IntEnum
from typing import ClassVar, NoReturn

import cliff.command


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    UNFINISHED = 3


class BadUsage(Exception):
    """The command line is wrong, whatever the state of the inventory."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadUsage(message)


class Command(cliff.command.Command):
    """A subclass's docstring is its help. Its first line stands in the list of commands."""

    examples: ClassVar[tuple[str, ...]] = ()  # each is what follows the command's name

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        pass

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        # cliff's own would read the metadata of every installed package, to name plugins.
        examples = "\n".join(f"{prog_name} {example}".rstrip() for example in self.examples)
        parser = Parser(
            prog=prog_name,
            description=self.get_description(),
            epilog=f"examples:\n{textwrap.indent(examples, '  ')}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.add_arguments(parser)
        return parser

    def _load_hooks(self) -> None:
        """There are none, and looking for them costs more than most commands do."""
        self._hooks = []


def add_format(parser: argparse.ArgumentParser) -> None:
    """For a command that prints sentences, and not a table."""
    parser.add_argument("-f", "--format", choices=["text", "json"], default="text", help="default: text")
