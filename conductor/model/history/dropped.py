"""What forgetting a host drops. The history records it, so that an undo can bring it back."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from msgspec import Struct

from conductor.model.history.actions import Action
from conductor.model.history.events import Event
from conductor.model.hosts import bmc_addresses
from conductor.model.hosts.host import Host, is_uuid
from conductor.model.hosts.states import Trigger
from conductor.model.kubernetes.entries import OUT_OF_SERVICE, EntryKey

# The history has these beside the keys of details, which cannot have a space.
_HOSTNAME, _NODE_NAME, _INSTANCE = "host name", "Node name", "bound instance"


class Dropped(Struct, frozen=True, kw_only=True):
    """All that people have told the inventory about one host."""

    name: str
    hostname: str | None
    node_name: str | None
    entries: dict[EntryKey, str]
    details: dict[str, str]
    instance: str | None
    given: dict[EntryKey, tuple[str, str]]  # What rules gave, as the rule's name and the value.
    former: dict[EntryKey, str]  # What the Node had before a rule set these keys.

    @classmethod
    def of(cls, host: Host) -> "Dropped":
        own = {key: host.own_value(key) for key in sorted(host.entries) if key != OUT_OF_SERVICE}
        return cls(
            given={
                key: (entry.rule, entry.value)
                for key, entry in sorted(host.entries.items())
                if entry.rule and entry.value is not None
            },
            former={key: host.rules.former[str(key)] for key in own if str(key) in host.rules.former},
            name=host.name,
            hostname=host.hostname,
            node_name=host.node_name,
            entries={key: value for key, value in own.items() if value is not None},
            details=dict(host.details),
            instance=host.instance.id if host.instance else None,
        )

    def fields(self) -> dict[str, str]:
        """Return what the history must record besides the entries. The usual names go without saying."""
        names = {_HOSTNAME: self.hostname, _NODE_NAME: self.node_name}
        fields = {**(names if self.hostname != self.node_name else {}), _INSTANCE: self.instance}
        return {name: value for name, value in (fields | self.details).items() if value is not None}

    def losses(self) -> Iterator[str]:
        """Yield each kind of thing that adopting the Node again would not bring back."""
        yield from (f"{entry_key.kind}s" for entry_key in self.entries)
        yield from ("BMC" if key in bmc_addresses.NO_BMC else "details" for key in self.details)
        if self.instance:
            yield "bound instance"


def from_history(events: Collection[Event]) -> list[Dropped]:
    """Return the hosts that a command's events forget."""
    drops = defaultdict(list)
    for event in events:
        if event.action == Action.DROP:
            drops[event.host_id].append(event)
    names = {event.host_id: event.host for event in events if event.action == Trigger.FORGET and event.host}
    return [_dropped(name, drops[host_id]) for host_id, name in names.items()]


def _dropped(name: str, drops: list[Event]) -> Dropped:
    fields, entries, given, former = {}, {}, {}, {}
    for event in drops:
        assert event.key and event.old is not None
        if not event.kind:
            fields[event.key] = event.old
        elif event.rule:
            given[EntryKey.parse(event.kind, event.key)] = event.rule, event.old
        elif event.old_unmanaged:
            former[EntryKey.parse(event.kind, event.key)] = event.old
        else:
            entries[EntryKey.parse(event.kind, event.key)] = event.old
    usual = None if _HOSTNAME in fields or _NODE_NAME in fields or is_uuid(name) else name
    return Dropped(
        name=name,
        hostname=fields.pop(_HOSTNAME, usual),
        node_name=fields.pop(_NODE_NAME, usual),
        instance=fields.pop(_INSTANCE, None),
        entries=entries,
        details=fields,
        given=given,
        former=former,
    )
