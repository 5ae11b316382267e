import pytest

from conductor.model.near_names import NearNames

NAMES = NearNames(["w-a1", "w-a2", "worker-10", "gpu-007", "db1.example.com", "10.0.0.1"])


@pytest.mark.parametrize(
    ("typed", "near"),
    [
        ("w-al", ("w-a1",)),
        ("W_A1", ("w-a1",)),
        ("worker-1o", ("worker-10",)),
        ("wroker-10", ("worker-10",)),
        ("workr-10", ("worker-10",)),
        ("workker-10", ("worker-10",)),
        ("gpu-7", ("gpu-007",)),
        ("db1", ("db1.example.com",)),
        ("w-a1.example.com", ("w-a1",)),
        ("w-a", ("w-a1", "w-a2")),
        ("storage-1", ()),
        ("10.9.9.9", ()),
    ],
)
def test_a_mistyped_name_leads_to_the_right_one(typed, near):
    assert NAMES.of(typed) == near
