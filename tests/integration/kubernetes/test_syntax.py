"""Our rules for keys, values and selectors give the same verdicts as the real API server."""

import itertools
import re

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from conductor.model.errors import Invalid
from conductor.model.kubernetes.entries import EntryKey, Kind, check_entry
from conductor.model.kubernetes.selectors import Selector
from tests.testbed import KubeError
from tests.testbed.cluster import NODES
from tests.unit.model import label_texts
from tests.unit.model.samples import seeded


def verdict(check):
    """Return what the check returns, or "refused"."""
    try:
        return check()
    except Invalid:
        return "refused"
    except KubeError as error:
        assert error.status in (400, 422)
        return "refused"


@pytest.mark.parametrize("kind", Kind)
def test_we_accept_just_the_entries_that_it_does(cluster, kind):
    effect = "NoSchedule" if kind is Kind.TAINT else ""

    def create(key, value):
        node = {"metadata": {"name": "w1"}}
        if kind is Kind.TAINT:
            node["spec"] = {"taints": [{"key": key, "value": value, "effect": effect}]}
        else:
            node["metadata"][f"{kind}s"] = {key: value}
        cluster.request("POST", NODES, node, dryRun="All")

    @seeded
    @given(
        st.tuples(label_texts.near_misses, st.just("v"))
        | st.tuples(label_texts.near_misses.map("{}/name".format), st.just("v"))
        | st.tuples(label_texts.keys, label_texts.near_misses)
    )
    def agree(entry):
        key, value = entry
        assert verdict(lambda: check_entry(EntryKey(kind, key, effect), value)) == verdict(
            lambda: create(*entry)
        )

    agree()


def test_we_select_just_the_nodes_that_it_does(cluster):
    # Each key has each value on some Node and is absent on another, and no two keys go in step.
    choices = [None, *label_texts.VALUES]
    nodes = {}
    for start, stride in itertools.product(range(len(choices)), (1, 2)):
        picks = {key: choices[(start + stride * n) % len(choices)] for n, key in enumerate(label_texts.KEYS)}
        nodes[f"w{start}-{stride}"] = {key: value for key, value in picks.items() if value is not None}
    for name, labels in nodes.items():
        cluster.add_node(name, labels=labels)

    def ours(text):
        selector = Selector.parse(text)
        return {name for name, labels in nodes.items() if selector.matches(labels)}

    def theirs(text):
        return {each["name"] for each in cluster.list_metadata(NODES, labelSelector=text)}

    @seeded
    @given(st.lists(label_texts.selectors | label_texts.doubtful_selectors, min_size=4, max_size=4))
    @example(["a in ()", "a in (,)", "a in (x,)", "a in (,x)"])
    @example(["a in (x,,1)", "a=x,,b", "a>", "! a"])
    def agree(texts):
        for text in texts:
            assume(text.strip())  # We refuse an empty one on purpose.
            # Kubernetes' parser accepts "(x,)" and "(x,,,)", but not "(x,,)".
            assume(not re.search(r",\s*,\s*\)", text))
            assert verdict(lambda text=text: ours(text)) == verdict(lambda text=text: theirs(text)), text

    agree()
