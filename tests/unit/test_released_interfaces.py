"""A program that was written against a release keeps working."""

import copy
import json
from pathlib import Path

import pytest

from tests.fixtures import interfaces

RELEASED = sorted(Path(interfaces.__file__).parent.glob("*-*.*.*.json"))
_PROSE = {"description", "summary", "title"}


def facts(value, path=()):
    """Yield every leaf with its path.

    The order of a list is ignored, and a parameter is known by its name.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            if not (key in _PROSE and isinstance(item, str)):
                yield from facts(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            name = item.get("name", "") if isinstance(item, dict) else ""
            yield from facts(item, (*path, name))
    else:
        yield (*path, value)


def inlined(document):
    """Return a document with each schema in place of its references, since a schema's name may change."""
    schemas = document.get("components", {}).get("schemas")

    def resolve(value, outer=()):
        if isinstance(value, list):
            return [resolve(item, outer) for item in value]
        if not isinstance(value, dict):
            return value
        if name := value.get("$ref", "").partition("/schemas/")[2]:
            if name in outer:
                return {}
            outer = (*outer, name)
            value = schemas[name] | {key: item for key, item in value.items() if key != "$ref"}
        return {key: resolve(item, outer) for key, item in value.items() if item is not schemas}

    return resolve(document) if schemas else document


def breaks(old, new):
    before, after = set(facts(inlined(old))), set(facts(inlined(new)))

    def is_demand(fact):
        # A reply may gain fields. A request may not need new ones.
        return "required" in fact and fact[-1] is not False and "responses" not in fact

    def fields_around(fact):
        return {fact[: at + 2] for at, part in enumerate(fact) if part == "properties"}

    # What a new field requires of its own value is no demand on a request that leaves the field out.
    old_fields = {field for fact in before for field in fields_around(fact)}
    after = {fact for fact in after if fields_around(fact) <= old_fields}
    known = {fact[:depth] for fact in before for depth in (2, 3)}
    lost = {fact for fact in before - after if not is_demand(fact)}
    demanded = {
        fact for fact in after - before if is_demand(fact) and fact[: 2 + (fact[0] == "paths")] in known
    }
    retyped = {fact for fact in after - before if "responses" in fact and fact[-2] == "type"}
    in_old_field = {fact for fact in retyped if fields_around(fact)}
    return lost | demanded | in_old_field


def test_each_interface_has_been_stored():
    assert {path.name.partition("-")[0] for path in RELEASED} == set(interfaces.INTERFACES)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.name)
def test_nothing_that_a_release_offered_has_gone_and_nothing_more_is_demanded(path):
    today = interfaces.INTERFACES[path.name.partition("-")[0]]()
    assert not breaks(json.loads(path.read_text()), today)


def test_a_break_is_noticed_and_an_addition_is_not():
    old = interfaces.rpc()
    added, dropped, demanding = (copy.deepcopy(old) for _ in range(3))
    added["methods"]["a_new_method"] = old["methods"]["lock_host"]
    del dropped["methods"]["assign_labels"]["defaults"]["overwrite"]
    demanding["commands"]["pause"]["required"].append("reason")

    assert [bool(breaks(old, new)) for new in (added, dropped, demanding)] == [False, True, True]


def test_a_reply_may_gain_a_value_but_keeps_its_fields_and_their_types():
    old = interfaces.openapi()
    valued, optional, retyped = changed = [copy.deepcopy(old) for _ in range(3)]
    valued["components"]["schemas"]["State"]["enum"].append("hibernating")
    optional["components"]["schemas"]["HostView"]["required"].remove("name")
    retyped["components"]["schemas"]["HostView"]["properties"]["hostname"]["anyOf"].append(
        {"type": "integer"}
    )

    assert [bool(breaks(old, new)) for new in changed] == [False, True, True]
