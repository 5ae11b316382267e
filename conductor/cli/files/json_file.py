"""An inventory as JSON. Numbers stay as they were typed, and each value keeps its line."""

import json
import json.scanner
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from conductor.cli.files import tree
from conductor.cli.files.draft import Draft
from conductor.cli.files.tree import Items, Node, Pairs, Text
from conductor.model.commands.inventory import ApplyInventory, WantedHost
from conductor.model.errors import Invalid

Scan = Callable[[str, int], tuple[Any, int]]


def read(text: str) -> ApplyInventory:
    try:
        root = _Decoder().decode(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise Invalid(f"line {error.lineno}: this is not valid JSON: {cause}") from None
    except RecursionError:
        raise Invalid("the file is nested too deeply") from None
    return tree.read(root, Draft())


def write(hosts: Sequence[WantedHost]) -> str:
    return json.dumps({"hosts": msgspec.to_builtins(hosts)}, indent=2) + "\n"


class _Decoder(json.JSONDecoder):
    """The standard library's scanner in Python, which unlike the one in C shows where a value starts."""

    def __init__(self) -> None:
        super().__init__(parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple)
        self._count, self._line, self._position = 0, 1, 0
        parse_object, parse_array = vars(self)["parse_object"], vars(self)["parse_array"]
        self.parse_object = lambda at, strict, scan, *rest: parse_object(at, strict, self._noted(scan), *rest)
        self.parse_array = lambda at, scan: parse_array(at, self._noted(scan))
        self.scan_once = self._noted(json.scanner.py_make_scanner(self))  # type: ignore[attr-defined]

    def _noted(self, scan: Scan) -> Scan:
        def scan_node(text: str, start: int) -> tuple[Node, int]:
            self._count += 1
            tree.check_count(self._count)
            line = self._line = self._line + text.count("\n", self._position, start)
            self._position = start
            value, end = scan(text, start)
            return _node(line, value), end

        return scan_node


def _node(line: int, value: object) -> Node:
    match value:
        case str():
            return Text(line, value)
        case bool():
            return Text(line, json.dumps(value))
        case list():
            return Items(line, value)
        case tuple():
            return Pairs(line, [(Text(node.line, key), node) for key, node in value])
    return Node(line)
