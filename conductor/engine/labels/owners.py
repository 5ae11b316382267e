"""What a person's command on entries must know about the rules."""

from collections.abc import Collection, Iterable

from conductor.engine.runtime.change import Change
from conductor.model.conditions.rules import OWNED_BY_RULE
from conductor.model.errors import Refused
from conductor.model.hosts.host import Host
from conductor.model.kubernetes.entries import EntryKey
from conductor.model.reasons import Reason
from conductor.model.rules.rules import Rule
from conductor.model.text import listed


def require_own(host: Host, entry_key: EntryKey) -> None:
    """Refuse to remove or release an entry that a rule owns, since the rule would set it again."""
    if rule := host.rule_of(entry_key):
        refusal = OWNED_BY_RULE(host.name, entry=entry_key, rule=rule, kind=entry_key.kind)
        raise Refused(refusal, Reason.OWNED_BY_RULE)


def note_uncovered(change: Change, dropped: Iterable[tuple[Host, Collection[EntryKey]]]) -> None:
    """Note each rule that wants a key which these hosts give up, and so takes the key over."""
    if not (rules := change.inventory.objects.of(Rule)):
        return
    keys_of = {name: rule.spec.values() for name, rule in rules.items() if not rule.pause}
    hosts_of: dict[tuple[str, EntryKey], list[str]] = {}
    for host, entry_keys in dropped:
        for name in host.rules.matching:
            for entry_key in keys_of.get(name, {}).keys() & entry_keys:
                hosts_of.setdefault((name, entry_key), []).append(host.name)
    change.notes += [
        f"rule {name} also sets {entry_key}, and now decides it on {listed(hosts)}"
        for (name, entry_key), hosts in sorted(hosts_of.items())
    ]
