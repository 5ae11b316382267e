"""An inventory as JSON. Numbers stay as they were typed, and each value keeps its path."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence

from conductor.cli import files
from conductor.cli.files import tree
from conductor.cli.files.draft import Draft
from conductor.cli.files.tree import Element, Items, Pairs, Text
from conductor.model.errors import Invalid
from conductor.model.inventory.commands import ApplyInventory, WantedHost
from conductor.model.inventory.line_errors import InvalidFile
from conductor.model.text import quoted

_PLAIN_KEY = re.compile(r"[-\w./:$]{1,80}", re.ASCII)
_DEEPEST = 5  # Nothing below hosts[0].taints[0].key is read.


def read(content: bytes | str) -> ApplyInventory:
    try:
        root = json.loads(
            content, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=tuple
        )
    except UnicodeError as error:
        raise files.wrong_encoding(error) from None
    except json.JSONDecodeError as error:
        raise InvalidFile.at(error.lineno, f"this is not valid JSON: {_explain(error)}") from None
    except RecursionError:
        raise Invalid("the file is nested too deeply") from None
    return tree.read(_node(root, "", 0, itertools.count(1)), Draft())


def write(hosts: Sequence[WantedHost], **lists: Sequence[object]) -> str:
    return json.dumps(tree.document(hosts, lists), indent=2) + "\n"


def _explain(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not rest:
        return "the file is empty"
    if rest.startswith(("//", "/*", "#")):
        return "it allows no comments; put a note under a top-level key that starts with 'x-', or use YAML"
    if before.endswith(",") and rest.startswith(("]", "}")):
        return f"it allows no comma before '{rest[0]}'"
    found = f", which has {quoted(rest[:20].splitlines()[0])}" if rest else ", where the file ends"
    return f"{error.msg.removesuffix(' at')} at column {error.colno}{found}"


def _node(value: object, path: str, depth: int, count: Iterator[int]) -> Element:
    tree.check_count(next(count))
    place = path.removeprefix(".") or "the top"
    match value:
        case str():
            return Text(place, value)
        case bool():
            return Text(place, json.dumps(value))
        case list():
            items = enumerate(value if depth < _DEEPEST else ())
            return Items(place, [_node(item, f"{path}[{at}]", depth + 1, count) for at, item in items])
        case tuple():
            pairs = value if depth < _DEEPEST else ()
            members = ((key, _node(item, path + _step(key), depth + 1, count)) for key, item in pairs)
            return Pairs(place, [(Text(node.place, key), node) for key, node in members])
    return Element(place)


def _step(key: str) -> str:
    return f".{key}" if _PLAIN_KEY.fullmatch(key) else f"[{quoted(key)}]"
