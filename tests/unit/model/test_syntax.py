"""Keys, values and selectors. An integration test holds the same rules to the real API server."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conductor.model import limits
from conductor.model.errors import Invalid
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.entries import EntryKey, Kind, check_entry
from conductor.model.kubernetes.selectors import Selector
from tests.unit.model import label_texts
from tests.unit.model.samples import seeded


@seeded
@given(label_texts.keys, label_texts.values)
def test_any_valid_label_can_be_selected(key, value):
    for text in (key, f"{key}={value}", f"{key} in ({value})"):
        assert Selector.parse(text).matches({key: value})
        assert not Selector.parse(text).matches({})


@seeded
@given(label_texts.names, st.sampled_from("\n\0 é٣=:*"), st.integers(0, 63))
def test_one_foreign_character_anywhere_is_refused(name, character, at):
    spoiled = name[:at] + character + name[at:]
    with pytest.raises(Invalid, match=r"^key"):
        syntax.check_key(spoiled)
    with pytest.raises(Invalid, match=r"^value"):
        syntax.check_value("a", spoiled)


@seeded
@given(st.text() | label_texts.near_misses | label_texts.doubtful_selectors)
def test_any_text_is_accepted_or_refused_in_one_printable_line(text):
    for check in (syntax.check_key, syntax.check_node_name, syntax.check_hostname, Selector.parse):
        try:
            check(text)
        except Invalid as error:
            assert str(error).isprintable() and len(str(error)) < 1_000


@pytest.mark.parametrize(
    ("key", "valid"),
    [
        ("a" * 63, True),
        ("a" * 64, False),
        ("a" * 253 + "/a", True),
        ("a" * 254 + "/a", False),
        ("a/b/c", False),
    ],
)
def test_a_key_has_limits(key, valid):
    with contextlib.nullcontext() if valid else pytest.raises(Invalid):
        syntax.check_key(key)


@pytest.mark.parametrize(
    ("entry_key", "cause"),
    [
        (EntryKey(Kind.LABEL, "kubernetes.io/hostname"), "the kubelet owns it"),
        (EntryKey(Kind.TAINT, "node.kubernetes.io/unreachable", "NoExecute"), "Kubernetes sets it"),
        (EntryKey(Kind.ANNOTATION, "kube-conductor.dev/revision"), "its own marks"),
        (EntryKey(Kind.TAINT, "a"), "needs an effect"),
        (EntryKey(Kind.TAINT, "a", "Never"), "must be one of"),
    ],
)
def test_an_entry_that_is_not_ours_to_set_is_refused(entry_key, cause):
    with pytest.raises(Invalid, match=cause):
        check_entry(entry_key, "x")


@seeded
@given(label_texts.selectors, label_texts.selectors, label_texts.label_sets)
def test_a_comma_means_and(first, second, labels):
    both = Selector.parse(f"{first} , {second}").matches(labels)
    assert both == (Selector.parse(first).matches(labels) and Selector.parse(second).matches(labels))


@seeded
@given(st.sampled_from(label_texts.KEYS), st.sampled_from(label_texts.VALUES), label_texts.label_sets)
def test_a_negation_matches_all_the_rest(key, value, labels):
    for text, negation in (("{}", "!{}"), ("{}={}", "{}!={}"), ("{} in (z,{})", "{} notin (z,{})")):
        matches = [Selector.parse(form.format(key, value)).matches(labels) for form in (text, negation)]
        assert sorted(matches) == [False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "--all"),
        ("a=b,", "is not like"),
        ("a in (x", "is not like"),
        ("a>x", "whole number"),
        (f"a>{2**63}", "whole number"),
        ("a," * limits.SELECTOR_LENGTH, "longer than"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_selector_is_refused_with_its_cause(text, cause):
    with pytest.raises(Invalid, match=cause):
        Selector.parse(text)
