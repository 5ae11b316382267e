"""Shell completion, for both programs."""

import argparse
import sys

from cliff.complete import CompleteBash, CompleteDictionary

from conductor.cli.command import Subcommand


class Complete(Subcommand):
    """Print the script that completes commands and options in bash."""

    examples = ("> ~/.local/share/bash-completion/completions/PROGRAM",)

    def take_action(self, args: argparse.Namespace) -> None:
        app, words = self.app, CompleteDictionary()
        for name in app.names:
            words.add_command(name.split(), [*app.load(name).get_parser(name)._actions, *app.parser._actions])
        CompleteBash(app.NAME, sys.stdout).write(words.get_commands(), words.get_data())
