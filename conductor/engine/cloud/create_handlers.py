"""The handlers that create load balancers and instance profiles."""

import uuid

from msgspec.structs import asdict

from conductor.engine.cloud import records
from conductor.engine.cloud.command_reads import read
from conductor.engine.cloud.members import eligible
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.model.cloud import aws, members, openstack
from conductor.model.cloud.commands import CreateLoadBalancer, CreateProfile
from conductor.model.cloud.ledger import BalancerSpec, ManagedResource, ProfileSpec, RowState, Spec
from conductor.model.commands.receipts import RowsInState
from conductor.model.errors import Refused
from conductor.model.history.actions import Action
from conductor.model.kubernetes.selectors import Selector
from conductor.model.labels import trust
from conductor.model.owner_tags import CloudScope, OwnerTag, System, sanitize_cluster_name
from conductor.model.reasons import Reason
from conductor.model.records import replace
from conductor.model.text import listed

# Error messages use these names for the spec's fields.
_SETTINGS = {"place": "subnet or floating network", "selector": "members"}


@handler
def create_load_balancer(change: Change, command: CreateLoadBalancer) -> str:
    place = read(change, openstack.FindPlace(None, command.subnet, command.floating_network))
    if mismatched := [cidr for cidr in command.cidrs() if (":" in cidr) != (":" in place.cidr)]:
        raise Refused(
            f"cannot allow {listed(mismatched)}: the subnet {place.cidr} is of another IP version",
            Reason.ADDRESS_FAMILY_MISMATCH,
        )
    spec = BalancerSpec(place, command.port, command.members, command.cidrs())
    managed = _find_or_new(change, command.balancer, place.scope, spec, "lb delete")
    stored = records.stored(change.context).get(managed.id)
    if stored is None or stored.spec != spec:
        if command.members:
            trust.check_selector(Selector.parse(command.members), str(managed))
        managed = members.with_members(managed, eligible(change.context, managed), forced=())
    change.notes.append(
        f"members: {listed([member.name for member in managed.members], 20) or 'none for now'}"
    )
    if match := members.untrusted_match(managed):
        change.notes.append(match.condition.with_advice())
    return _create(change, managed)


@handler
def create_profile(change: Change, command: CreateProfile) -> str:
    scope, spec = read(change, aws.FindAccount(None)), ProfileSpec(command.document())
    return _create(change, _find_or_new(change, command.profile, scope, spec, "cloud profile delete"))


def new_record(
    change: Change, name: str, system: System, scope: CloudScope | None, spec: Spec
) -> ManagedResource:
    identity = uuid.UUID(int=change.context.random.getrandbits(128), version=4)
    mark = OwnerTag(
        change.meta.id, str(identity), sanitize_cluster_name(change.conf.cloud.cluster_name or "")
    )
    return ManagedResource(
        name=mark.row, mark=mark, title=name, system=system, scope=scope, spec=spec, created_at=change.now
    )


def _find_or_new(change: Change, name: str, scope: CloudScope, spec: Spec, undo: str) -> ManagedResource:
    """Return the existing record if the command repeats an earlier one, or else a new record."""
    managed = new_record(change, name, scope.system, scope, spec)
    for other in records.live(change.context).values():
        if other.is_teardown and other.system is managed.system:
            raise Refused(
                f"cannot create {managed}: a teardown is under way; "
                "'conductorctl cloud list' shows what it waits for",
                Reason.DELETION_IN_PROGRESS,
            )
        if (other.spec_kind, other.title) != (managed.spec_kind, name):
            continue
        if not other.wanted:
            raise Refused(
                f"cannot create {managed}: one of that name is being deleted; wait until it is gone",
                Reason.DELETION_IN_PROGRESS,
            )
        if _mends_members(other.spec, spec):
            return replace(other, spec=spec)
        if (other.scope, other.spec) != (scope, spec):
            raise Refused(
                f"{managed} exists, with other settings ({_difference(other, managed)}); "
                f"'conductorctl {undo} {name}' first, or choose another name",
                Reason.ALREADY_EXISTS,
            )
        return other
    return managed


def _mends_members(old: Spec, new: Spec) -> bool:
    """Return whether only a selector is replaced, and that one could never bring in another member."""
    if not (isinstance(old, BalancerSpec) and isinstance(new, BalancerSpec)):
        return False
    return members.never_matches(old) and replace(old, selector=new.selector) == new


def _difference(old: ManagedResource, new: ManagedResource) -> str:
    if old.scope != new.scope:
        return f"it is in {old.scope}"
    before, after = asdict(old.spec), asdict(new.spec)
    return ", ".join(_SETTINGS.get(name, name) for name in before if before[name] != after[name])


def _create(change: Change, managed: ManagedResource) -> str:
    verb = "continue" if managed.id in records.stored(change.context) else "create"
    change.log(Action.CLOUD, note=f"{verb} {managed} in {managed.scope}")
    change.put_object(managed.entering(RowState.CREATING, change.now))
    change.goal = RowsInState((managed.id,), RowState.READY)
    return f"{verb} {managed}"
