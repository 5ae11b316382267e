"""Labels, taints and annotations: three kinds of one thing, an entry that a host's Node should carry."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from conductor.model import limits, syntax
from conductor.model.errors import Invalid
from conductor.model.words import quoted

OUR_DOMAIN = "kube-conductor.dev"
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


class Kind(StrEnum):
    LABEL = "label"
    TAINT = "taint"
    ANNOTATION = "annotation"


class Slot(NamedTuple):
    """The place of one value on a Node. Only taints have an effect."""

    kind: Kind
    key: str
    effect: str = ""

    @property
    def name(self) -> str:
        return f"{self.key}:{self.effect}" if self.effect else self.key

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @classmethod
    def parse(cls, kind: Kind, name: str) -> "Slot":
        key, _, effect = name.partition(":") if kind is Kind.TAINT else (name, "", "")
        return cls(kind, key, effect)

    def covers(self, other: "Slot") -> bool:
        """As in kubectl, a taint's key without an effect stands for all of its effects."""
        return self[:2] == other[:2] and self.effect in ("", other.effect)

    def variants(self) -> list["Slot"]:
        """Every slot that this one covers."""
        every_effect = self.kind is Kind.TAINT and not self.effect
        return [self._replace(effect=effect) for effect in EFFECTS] if every_effect else [self]


class Entry(Struct, frozen=True, gc=False):
    """What a slot should hold, and since when. A value of None is a removal that is not yet synced."""

    value: str | None
    revision: int


OUT_OF_SERVICE = Slot(Kind.TAINT, "node.kubernetes.io/out-of-service", "NoExecute")

_KUBELET_LABELS = {
    *(f"kubernetes.io/{name}" for name in ("hostname", "os", "arch")),
    *(f"beta.kubernetes.io/{name}" for name in ("os", "arch")),
}


def check_slot(slot: Slot) -> None:
    """Refuse a slot that Kubernetes would refuse, or that something else is in charge of."""
    # Kubernetes lower-cases an annotation's key before it checks it.
    lenient = slot.kind is Kind.ANNOTATION and slot.key.isascii()
    syntax.check_key(slot.key.lower() if lenient else slot.key)
    if slot.effect and slot.effect not in EFFECTS:
        raise Invalid(f"effect {quoted(slot.effect)} of taint {slot.key} must be one of {', '.join(EFFECTS)}")
    if slot.kind is Kind.LABEL and slot.key in _KUBELET_LABELS:
        raise Invalid(f"{slot} is protected: the kubelet owns it")
    if slot.kind is Kind.TAINT and slot.key.startswith("node.kubernetes.io/"):
        raise Invalid(f"{slot} is protected: Kubernetes sets it; to take a host out of service, lock it")
    if slot.kind is Kind.ANNOTATION and slot.key.startswith(f"{OUR_DOMAIN}/"):
        raise Invalid(f"{slot} is protected: kube-conductor keeps its own marks there")


def check_entry(slot: Slot, value: str) -> None:
    check_slot(slot)
    if slot.kind is Kind.TAINT and not slot.effect:
        raise Invalid(f"{slot} needs an effect, as in {slot.key}:NoSchedule")
    if slot.kind is not Kind.ANNOTATION:
        syntax.check_value(slot.key, value)
    elif "\0" in value or len(value.encode()) > limits.ANNOTATION_BYTES:
        raise Invalid(f"the value of {slot} must be at most {limits.ANNOTATION_BYTES:,} bytes, with no NUL")
