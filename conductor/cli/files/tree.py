"""The shape that YAML and JSON share: a mapping with lists of `hosts`, `rules` and `budgets`."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct

from conductor.cli.files import other_tools
from conductor.cli.files.draft import Draft, FileEntry
from conductor.model.errors import Invalid
from conductor.model.hosts.bmc_addresses import BmcAddress
from conductor.model.inventory.commands import ApplyInventory, WantedBudget, WantedHost, WantedRule
from conductor.model.inventory.line_errors import Place
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import Kind
from conductor.model.text import quoted

_MAX_NODES = 1_000_000  # More than the largest allowed inventory has.
_RULE_FLAGS = ("all", "adopt", "overwrite", "lift_startup_taint", "trust_nodes")
FLAG_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KINDS = {f"{kind}s": kind for kind in Kind}


class Element(Struct, gc=False):
    """A part of a document, and its place. A bare Element is JSON's null."""

    place: Place


class Text(Element):
    """A scalar of any type, as the text that was typed."""

    text: str


class Items(Element):
    items: list[Element]


class Pairs(Element):
    """A mapping, with any duplicate keys still in it."""

    pairs: list[tuple[Text, Element]]


def check_count(nodes: int) -> None:
    if nodes > _MAX_NODES:
        raise Invalid(f"the file comes to more than {_MAX_NODES:,} keys and values; apply it in parts")


def read(root: Element, draft: Draft) -> ApplyInventory:
    _Reader(draft).document(root)
    return draft.finish()


def document(hosts: Sequence[WantedHost], lists: Mapping[str, Sequence[object]]) -> object:
    """Return what an export writes, as plain data. An empty list of rules or budgets is left out."""
    return msgspec.to_builtins({**{name: items for name, items in lists.items() if items}, "hosts": hosts})


def is_ignored(key: str) -> bool:
    """As in a Compose file, a top-level key that starts with "x-" is ignored. So is an editor's $schema."""
    return key.startswith("x-") or key == "$schema"


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._fault = draft.faults.add

    def document(self, root: Element) -> None:
        if not isinstance(root, Pairs):
            self._fault(root.place, other_tools.not_a_mapping())
            return
        readers = {"hosts": self._host, "rules": self._rule, "budgets": self._budget}
        keys = [key.text for key, _ in root.pairs]
        if readers.keys().isdisjoint(keys):
            self._fault(root.place, other_tools.explain("the file needs 'hosts', 'rules' or 'budgets'", keys))
            return
        ours = Pairs(root.place, [pair for pair in root.pairs if not is_ignored(pair[0].text)])
        for field, node in self._fields(ours, "the file", required=(), optional=readers).items():
            if not isinstance(node, Items):
                problem = f"'{field}' must be a list, with a 'name' in each item"
                self._fault(node.place, other_tools.explain(problem) if field == "hosts" else problem)
                continue
            if field != "hosts":
                self._draft.start_list(field.removesuffix("s"))
            for item in node.items:
                readers[field](item)

    def _host(self, node: Element) -> None:
        fields = self._fields(node, "a host", required=("name",), optional=("node_name", "bmc", *_KINDS))
        name, node_name, bmc = (self._text(fields.get(each), each) for each in ("name", "node_name", "bmc"))
        if node_name is not None:
            self._draft.passes(fields["node_name"].place, syntax.check_node_name, node_name)
        if bmc:
            self._draft.passes(fields["bmc"].place, BmcAddress.parse, bmc)
        kinds = self._kinds(fields)
        if name is not None:
            self._draft.add_host(fields["name"].place, name, kinds, node_name, bmc)

    def _rule(self, node: Element) -> None:
        faults_before = len(self._draft.faults)
        fields = self._fields(node, "a rule", ("name",), optional=("selector", *_KINDS, *_RULE_FLAGS))
        values = {
            **{field: self._text(fields.get(field), field) for field in ("name", "selector")},
            **{field: self._flag(fields[field], field) for field in _RULE_FLAGS if field in fields},
            **{f"{kind}s": entries for kind, entries in self._kinds(fields).items()},
        }
        # Building the rule would only report the same faults again, on a less exact place.
        if values["name"] is not None and len(self._draft.faults) == faults_before:
            self._draft.add_item(fields["name"].place, "rule", WantedRule, values)

    def _budget(self, node: Element) -> None:
        required = ("name", "max_unavailable")
        fields = self._fields(node, "a budget", required, optional=("selector", "per"))
        texts = {field: self._text(value, field) for field, value in fields.items()}
        if texts.keys() >= set(required) and None not in texts.values():
            self._draft.add_item(fields["name"].place, "budget", WantedBudget, texts)

    def _kinds(self, fields: Mapping[str, Element]) -> dict[Kind, dict[str, str]]:
        return {
            kind: self._draft.entries(kind, self._entries(kind, fields[field]))
            for field, kind in _KINDS.items()
            if field in fields
        }

    def _entries(self, kind: Kind, node: Element) -> Iterator[FileEntry]:
        match node:
            case Pairs(pairs=pairs):
                for key, value in pairs:
                    if (text := self._text(value, key.text)) is not None:
                        yield FileEntry(key.place, key.text, text)
            case Items(items=taints) if kind is Kind.TAINT:
                yield from filter(None, map(self._taint, taints))
            case _:
                self._fault(
                    node.place,
                    f"'{kind}s' must be a mapping of keys to values; write {{}} for none, "
                    "or leave it out to say nothing about them",
                )

    def _taint(self, node: Element) -> FileEntry | None:
        """Read a taint that is written as for kubectl, or as a mapping like those in a Node's spec."""
        if isinstance(node, Text):
            pair, _, effect = node.text.partition(":")
            key, _, value = pair.partition("=")
            return FileEntry(node.place, f"{key}:{effect}", value)
        fields = self._fields(node, "a taint", required=("key",), optional=("value", "effect"))
        texts = {field: self._text(value, field) for field, value in fields.items()}
        if "key" not in texts or None in texts.values():
            return None
        return FileEntry(node.place, f"{texts['key']}:{texts.get('effect', '')}", texts.get("value") or "")

    def _fields(
        self, node: Element, what: str, required: Sequence[str], optional: Collection[str] = ()
    ) -> dict[str, Element]:
        if not isinstance(node, Pairs):
            self._fault(node.place, f"{what} must be a mapping with '{required[0]}'")
            return {}
        known = (*required, *optional)
        found: dict[str, tuple[Text, Element]] = {}
        for key, value in node.pairs:
            if key.text not in known:
                self._fault(key.place, f"{what} has no field {quoted(key.text)}, only {', '.join(known)}")
            elif key.text in found:
                self._draft.add_duplicate(key.place, quoted(key.text), found[key.text][0].place)
            else:
                found[key.text] = key, value
        for field in required:
            if field not in found:
                self._fault(node.place, f"{what} needs '{field}'")
        return {field: value for field, (_, value) in found.items()}

    def _flag(self, node: Element, name: str) -> bool:
        word = node.text.lower() if isinstance(node, Text) else ""
        if word not in FLAG_WORDS:
            self._fault(node.place, f"'{name}' must be true or false")
        return FLAG_WORDS.get(word, False)

    def _text(self, node: Element | None, name: str) -> str | None:
        match node:
            case Text(text=text):
                return text
            case Items() | Pairs():
                self._fault(node.place, f"{quoted(name)} must be text; put its value in quotes")
            case Element():
                self._fault(node.place, f'{quoted(name)} is null; write "" for empty, or leave it out')
        return None
