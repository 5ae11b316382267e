"""The fields of a released reply stay, with their types. A reply may gain fields, and an enum values."""

import json

import pytest

from tests.fixtures import interfaces
from tests.unit.test_released_interfaces import RELEASED, facts


@pytest.mark.parametrize(
    "path", [path for path in RELEASED if path.name.startswith("openapi")], ids=lambda path: path.name
)
def test_no_field_of_a_released_reply_has_changed_its_type_or_become_optional(path):
    today = interfaces.openapi()["components"]["schemas"]
    for name, released in json.loads(path.read_text())["components"]["schemas"].items():
        schema = today[name]
        assert set(released.get("required", ())) <= set(schema.get("required", ())), name
        for field, shape in released.get("properties", {}).items():
            assert set(facts(schema["properties"][field])) <= set(facts(shape)), f"{name}.{field}"
