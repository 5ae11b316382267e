"""The parser that every program reads its command line with, so that no repeated option drops a value."""

import argparse
from typing import Any

from conductor.model import decoding
from conductor.model.errors import Invalid


class ArgumentParser(argparse.ArgumentParser):
    """A parser whose default action merges a repeated option, where argparse's keeps only the last."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name in (None, "store"):
            self.register("action", name, _Store)


class _Store(argparse.Action):
    def __call__(
        self, _parser: object, namespace: argparse.Namespace, values: Any, option_string: str | None = None
    ) -> None:
        if option_string:
            # The namespace's own value may be a default, which an option replaces.
            given = vars(namespace).setdefault("_given", {}).setdefault(self.dest, [])
            given.append(values)
            try:
                values = decoding.merged(self.dest, given, shown_as="it")
            except Invalid as error:
                raise argparse.ArgumentError(self, str(error)) from None
        setattr(namespace, self.dest, values)
