"""Recording what rules gave to a forgotten host, so that after an undo it still goes when they do."""

from msgspec.structs import replace

from conductor.engine.runtime.change import Change
from conductor.model.history.actions import Action
from conductor.model.hosts.dropped import Dropped
from conductor.model.hosts.host import Host
from conductor.model.labels.entries import Entry
from conductor.model.labels.expected import expected_value, set_or_drop


def record(change: Change, host: Host, dropped: Dropped) -> list[str]:
    """Log what rules have done to a host's Node. Return the loss, if no rule could reverse that any more."""
    if change.last_seen_node(host) is None:
        return []
    for entry_key, (rule, value) in dropped.given.items():
        change.log(Action.DROP, host, entry_key, old=value, rule=rule)
    for entry_key, value in dropped.former.items():
        change.log(Action.DROP, host, entry_key, old=value, old_unmanaged=True, note="from before a rule")
    is_changed = any(dropped.former.get(key) != value for key, (_, value) in dropped.given.items())
    return ["rules' entries"] if is_changed else []


def restore(change: Change, host: Host, dropped: Dropped) -> None:
    """Stage giving the rules their entries back, except those that someone has changed since."""
    node = change.context.node_of(host)
    entries, former, matching = dict(host.entries), dict(host.rules.former), {*host.rules.matching}
    for entry_key, (rule, value) in dropped.given.items():
        # If the Node has been adopted again, a rule has taken its own value for the Node's.
        owner = host.rule_of(entry_key)
        theirs = former.get(str(entry_key)) if owner else expected_value(host, node, entry_key)
        is_back = owner and theirs == dropped.former.get(entry_key)
        if theirs != value or is_back or host.own_value(entry_key) is not None:
            continue
        change.log(Action.ADOPT, host, entry_key, new=host.value(entry_key) or value, rule=owner or rule)
        set_or_drop(former, str(entry_key), dropped.former.get(entry_key))
        if not owner:
            entries[entry_key] = Entry(value, change.meta.revision, rule=rule)
            matching.add(rule)
    former |= {str(key): value for key, value in dropped.former.items() if key in dropped.entries}
    rules = replace(host.rules, former=former, matching=tuple(sorted(matching)))
    (change.put if entries == host.entries else change.revise)(host, entries=entries, rules=rules)
