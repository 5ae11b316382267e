"""The JSON Schema of an inventory file in YAML or JSON, for editors.

It accepts every file that the reader accepts. It cannot see all that the reader refuses, such as a host that
is given twice. It is written for draft 7, which every editor knows.
"""

from typing import Any

from conductor.cli.files.tree import FLAG_WORDS
from conductor.model import limits
from conductor.model.budgets.budgets import BUILT_IN
from conductor.model.kubernetes.entries import EFFECTS, KUBELET_LABELS, OUR_DOMAIN

Schema = dict[str, Any]

_NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_DNS_LABEL}(\.{_DNS_LABEL})*"
_KEY = f"({_SUBDOMAIN}/)?{_NAME}"
_ANNOTATION_KEY = f"({_SUBDOMAIN.replace('a-z', 'A-Za-z')}/)?{_NAME}"
_TAINT_KEY = rf"(?!node\.kubernetes\.io/){_KEY}"
_EFFECT = f"({'|'.join(EFFECTS)})"


def schema() -> Schema:
    lists = {
        "hosts": _list(_host(), limits.HOSTS_PER_COMMAND, "The hosts to add, and what each should carry."),
        "rules": _list(_rule(), limits.RULES, "What every matching Node should carry, now or later."),
        "budgets": _list(_budget(), limits.BUDGETS, "Limits on how many hosts may be out of service."),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "kube-conductor inventory",
        **_record({"$schema": {"type": "string"}, **lists}),
        "patternProperties": {"^x-": {"description": "This is ignored, and can hold anchors or notes."}},
        "anyOf": [{"required": [name]} for name in lists],
        "definitions": _entries(),
    }


def _host() -> Schema:
    fields = {
        "name": _text("[A-Za-z0-9][-A-Za-z0-9_.]{0,254}", "A hostname, Node name or uuid."),
        "node_name": _text(_SUBDOMAIN, "The Node's name, if it is not the name in lower case."),
        "bmc": _text("[^@]*", "Its Redfish BMC's IP address, name or URL, with no credentials."),
    }
    return _record(fields | _entry_references(), "name")


def _rule() -> Schema:
    fields = {
        "name": _text(_NAME, "The rule's name."),
        "selector": _selector("The Nodes that it holds for, as in kubectl's --selector."),
        "all": _flag("It holds for every Node. Give this or a selector."),
        "adopt": _flag("A matching Node that has no host gets one."),
        "overwrite": _flag("A value that someone else has set on a Node is replaced."),
        "lift_startup_taint": _flag("A matching Node loses the start-up taint as it gets the entries."),
        "trust_nodes": _flag("Labels that a kubelet can give itself count as trusted for this rule."),
    }
    is_all = {"required": ["all"], "properties": {"all": {"enum": [True, *_spellings(True)]}}}
    return _record(fields | _entry_references(), "name") | {"oneOf": [{"required": ["selector"]}, is_all]}


def _budget() -> Schema:
    fields = {
        "name": _text(_SUBDOMAIN, "The budget's name.") | {"maxLength": 63, "not": {"enum": list(BUILT_IN)}},
        "max_unavailable": {
            "description": "A number of hosts, or a percentage such as 10%.",
            "type": ["integer", "string"],
            "minimum": 0,
            "pattern": "^([0-9]{1,6}|([0-9]{1,2}|100)%)$",
        },
        "selector": _selector("The Nodes that it covers. Without a selector, it covers every Node."),
        "per": _text(_KEY, "A label. The limit then holds separately for each of its values."),
    }
    return _record(fields, "name", "max_unavailable")


def _entries() -> Schema:
    value = _text(f"({_NAME})?", "At most 63 letters, digits, '-', '_' or '.'. It may be empty.")
    taint = _record(
        {"key": _text(_TAINT_KEY), "value": value, "effect": {"enum": list(EFFECTS)}}, "key", "effect"
    )
    kubectl_taint = {"type": "string", "pattern": f"^{_TAINT_KEY}(=({_NAME})?)?:{_EFFECT}$"}
    label_key = {"pattern": f"^{_KEY}$", "not": {"enum": sorted(KUBELET_LABELS)}}
    annotation_key = {"pattern": f"^(?!{OUR_DOMAIN.replace('.', '[.]')}/){_ANNOTATION_KEY}$"}
    return {
        "labels": _mapping(label_key, value) | {"description": "Labels, as a mapping of keys to values."},
        "taints": {
            "description": "Taints, as a mapping of key:Effect to value, or as a list of key=value:Effect.",
            "anyOf": [
                _mapping({"pattern": f"^{_TAINT_KEY}:{_EFFECT}$"}, value),
                {"type": "array", "items": {"anyOf": [kubectl_taint, taint]}},
            ],
        },
        "annotations": _mapping(annotation_key, _text())
        | {"description": "Annotations, as a mapping of keys to any text."},
    }


def _entry_references() -> Schema:
    return {kind: {"$ref": f"#/definitions/{kind}"} for kind in _entries()}


def _text(pattern: str = "", description: str = "") -> Schema:
    """Return the schema of a scalar. We read it as typed, but an editor sees 010 or true as another type."""
    keywords = {"description": description, "pattern": pattern and f"^{pattern}$"}
    return {"type": ["string", "number", "boolean", "null"]} | {k: v for k, v in keywords.items() if v}


def _flag(description: str) -> Schema:
    words = {"enum": [*_spellings(True), *_spellings(False)]}
    return {"description": description, "anyOf": [{"type": "boolean"}, words]}


def _spellings(meaning: bool) -> list[str]:
    words = (word for word, flag in FLAG_WORDS.items() if flag is meaning)
    return [spelling for word in words for spelling in (word, word.title(), word.upper())]


def _selector(description: str) -> Schema:
    return _text(description=description) | {"minLength": 1, "maxLength": limits.SELECTOR_LENGTH}


def _record(fields: Schema, *required: str) -> Schema:
    record = {"type": "object", "properties": fields, "additionalProperties": False}
    return record | {"required": list(required)} if required else record


def _mapping(key: Schema, value: Schema) -> Schema:
    return {"type": "object", "propertyNames": key, "additionalProperties": value}


def _list(item: Schema, limit: int, description: str) -> Schema:
    return {"description": description, "type": "array", "maxItems": limit, "items": item}
