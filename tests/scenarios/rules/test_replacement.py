"""Replacing a stored rule shows what changes, and asks if it widens or arms the rule."""

import pytest
from msgspec.structs import replace

from conductor.model.rules.commands import SetRule
from tests.scenarios.rules.steps import file_of

PCI = "node-restriction.kubernetes.io/pci"
OLD = SetRule(
    "gpu", selector="gpu in (a,b)", labels={"accel": "a100", PCI: "no"}, taints={"gpu:NoSchedule": ""}
)


@pytest.fixture(params=[lambda rule: rule, file_of], ids=["rule set", "a file"])
def preview(rig, request):
    assert rig.run(request.param(OLD)).outcome.caution is None
    return lambda **fields: rig.run(request.param(replace(OLD, **fields)), dry_run=True).outcome


@pytest.mark.parametrize(
    ("fields", "caution"),
    [
        ({"selector": None, "all": True}, "widens rule gpu (selector: 'gpu in (a,b)' -> none)"),
        ({"selector": "gpu in (a,b,c)"}, "widens rule gpu"),
        ({"selector": "pool=web"}, "widens rule gpu"),
        ({"taints": {"gpu:NoExecute": ""}}, "taints gpu:NoExecute: none -> ''"),
        ({"taints": {"gpu:NoSchedule": "other"}}, "arms rule gpu"),
        ({"labels": {"accel": "a100", PCI: "yes"}}, "'no' -> 'yes'"),
        ({"labels": {"accel": "a100"}}, "'no' -> none"),
        *(
            ({flag: True}, f"arms rule gpu ({flag}: no -> yes)")
            for flag in ("adopt", "overwrite", "lift_startup_taint", "trust_nodes")
        ),
    ],
)
def test_it_asks_before_the_rule_can_do_more(preview, fields, caution):
    assert caution in preview(**fields).caution


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"selector": "gpu=a,rack=r1"}, "selector: 'gpu in (a,b)' -> 'gpu=a,rack=r1'"),
        ({"labels": {"accel": "h100", PCI: "no"}}, "labels accel: 'a100' -> 'h100'"),
        ({"taints": {"gpu:PreferNoSchedule": ""}}, "taints gpu:NoSchedule: '' -> none"),
    ],
)
def test_it_only_shows_any_other_change(preview, fields, shown):
    outcome = preview(**fields)
    assert outcome.caution is None and f"rule gpu: this changes {shown}" in outcome.notes
