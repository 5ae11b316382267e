"""Telling the keys that identify one machine from those that describe its place in the fleet."""

import re

from conductor.model.kubernetes.entries import EntryKey, Kind

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_IDENTIFIER = (
    r"(bmc|ipmi|idrac|ilo|redfish|mac|serial|uuid|guid|asset|wwn|iqn|nqn|service ?tag"
    r"|(instance|machine|provider|server|system) ?id)( ?(addr|address|id|ip|no|number|tag|url))?(e?s)?"
)
# A detail is a fact about the machine unless it is plainly not, so any of its words is enough. An entry must
# end in the identifier, since `serial-console` and `instance-type` are what a replacement needs too.
_IN_DETAIL = re.compile(rf"\b({_IDENTIFIER}|bm|sn|ipv?|ipaddr|address|fqdn|hostname|device|instance$)\b")
_IN_ENTRY = re.compile(rf"\b({_IDENTIFIER}|(ipv?|address|fqdn|hostname|node ?id)( overwrite)?)$")


def detail_identifies(key: str) -> bool:
    return bool(_IN_DETAIL.search(_words(key)))


def entry_identifies(entry_key: EntryKey) -> bool:
    """Return whether an entry names one machine. A taint never does: without it, pods would land."""
    return entry_key.kind is not Kind.TAINT and bool(_IN_ENTRY.search(_words(entry_key.key)))


def _words(key: str) -> str:
    return " ".join(_WORDS.findall(key.rpartition("/")[2])).lower()
