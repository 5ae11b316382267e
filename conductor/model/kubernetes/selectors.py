"""Kubernetes label selectors: `a=b`, `a!=b`, `a in (x,y)`, `a notin (x)`, `a`, `!a`, `a>1`, `a<9`."""

import functools
import re
from collections.abc import Mapping

from msgspec import Struct

from conductor.model import limits
from conductor.model.errors import Invalid
from conductor.model.kubernetes import syntax
from conductor.model.text import quoted

_WORD = r"[^\s!=<>(),]"
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_PRESENCE = re.compile(rf"(?P<operator>!?)\s*(?P<key>{_WORD}+)")
_COMPARISON = re.compile(rf"(?P<key>{_WORD}+)\s*(?P<operator>==|!=|=|<|>)\s*(?P<values>{_WORD}*)")
_MEMBERSHIP = re.compile(rf"(?P<key>{_WORD}+)\s+(?P<operator>in|notin)\s*\((?P<values>[^()]*)\)")
_INTEGER = re.compile(r"[0-9]+")


class Requirement(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "":
                return value is not None
            case "!":
                return value is None
            case "=" | "==" | "in":
                return value in self.values
            case "!=" | "notin":
                return value not in self.values
        if value is None or not _is_integer(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == ">" else int(value) < bound

    @property
    def is_negative(self) -> bool:
        """Whether a Node that lacks the label meets the requirement."""
        return self.matches({})

    def implies(self, other: "Requirement") -> bool:
        """Return whether the other is sure to match wherever this one does. In doubt, return False."""
        if self.key != other.key:
            return False
        if self.operator in ("=", "==", "in"):
            return all(other.matches({self.key: value}) for value in self.values)
        if self.operator in ("!=", "notin") and other.operator in ("!=", "notin"):
            return set(self.values) >= set(other.values)
        return other.matches({}) if self.operator == "!" else self == other


class Selector(Struct, frozen=True):
    requirements: tuple[Requirement, ...]

    @classmethod
    def parse(cls, text: str) -> "Selector":
        # Kubernetes reads an empty selector as "everything". Refuse it: it may be an unset shell variable.
        if not text.strip():
            raise Invalid("the selector is empty; to mean every host, say so with --all")
        if len(text) > limits.SELECTOR_LENGTH:
            raise Invalid(f"the selector is longer than {limits.SELECTOR_LENGTH:,} characters")
        return cls(tuple(_requirement(part.strip()) for part in _COMMA_OUTSIDE_BRACKETS.split(text)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def matches_known(self, known: Mapping[str, str]) -> bool:
        """Match some of a Node's labels. Any other may have had any value, so it does not pass for absent."""
        return self.keys <= known.keys() and self.matches(known)

    def implies(self, other: "Selector") -> bool:
        """Return whether the other is sure to match every Node that this one does, whatever its labels."""
        return all(any(ours.implies(each) for ours in self.requirements) for each in other.requirements)

    @property
    def keys(self) -> frozenset[str]:
        """The keys of the labels that the selector reads."""
        return frozenset(requirement.key for requirement in self.requirements)


@functools.lru_cache(maxsize=1_024)
def parse_filter(selector: str | None) -> Selector:
    """Return a stored selector, where having none means every host."""
    return Selector(()) if selector is None else Selector.parse(selector)


def check_filter(selector: str | None) -> None:
    """Raise `Invalid` for a bad selector, where giving none means every host."""
    if selector is None:
        return
    if not selector.strip():
        raise Invalid("the selector is empty; leave it out to mean every host")
    Selector.parse(selector)


def _requirement(text: str) -> Requirement:
    found = _PRESENCE.fullmatch(text) or _COMPARISON.fullmatch(text) or _MEMBERSHIP.fullmatch(text)
    if not found:
        raise Invalid(f"the selector's part {quoted(text)} is not like a=b, a!=b, a in (x,y), a or !a")
    key, operator = found["key"], found["operator"]
    values = tuple(value.strip() for value in found.groupdict().get("values", "").split(","))
    syntax.check_key(key)
    for value in values:
        syntax.check_value(key, value)
    if operator in ("<", ">") and not _is_integer(values[0]):
        raise Invalid(f"the selector's part {quoted(text)} must compare with a whole number")
    return Requirement(key, operator, values)


def _is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and int(text) < 2**63
