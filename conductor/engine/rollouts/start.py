"""Starting a rollout: choosing its hosts, putting them in order, and answering its dry run."""

from collections import Counter

import msgspec

from conductor.engine.budgets import count_capacity
from conductor.engine.labels.handlers import MANY_HOSTS
from conductor.engine.rollouts import jobs
from conductor.engine.rollouts.control import delete_records
from conductor.engine.rollouts.run import log
from conductor.engine.rollouts.starter import PodLists
from conductor.engine.runtime.change import Change
from conductor.engine.runtime.dispatch import handler
from conductor.engine.selection import select_hosts
from conductor.model import limits
from conductor.model.errors import Invalid, NotFound, Refused
from conductor.model.history.actions import Action
from conductor.model.hosts.host import Host
from conductor.model.power import drivers
from conductor.model.reasons import Reason
from conductor.model.records import replace
from conductor.model.rollouts.commands import StartRollout
from conductor.model.rollouts.evictions import Demand
from conductor.model.rollouts.hosts import ACTIONS, HostStep, RolloutHost, record_name
from conductor.model.rollouts.planner import Observed
from conductor.model.rollouts.preview import preview
from conductor.model.rollouts.rollout import ENDED, Rollout, RolloutSpec
from conductor.model.text import counted, listed

_HOSTS_LISTED = 100  # A dry run lists the pods of this many hosts, so that it answers in a few seconds.


@handler
def start_rollout(change: Change, command: StartRollout) -> str:
    name = command.rollout
    if name in change.objects(Rollout):
        raise Refused(
            f"there is a rollout {name} already; choose another name, "
            f"or see 'conductorctl rollout show {name}'",
            Reason.ALREADY_EXISTS,
        )
    spec = msgspec.convert(command, RolloutSpec, from_attributes=True)
    if not spec.actions:
        raise Invalid(f"a rollout needs an action: {', '.join(ACTIONS)}")
    change.nodes()  # The order depends on the Nodes' labels, so they must be known.
    hosts = select_hosts(change, command.selection)
    if len(hosts) > limits.ROLLOUT_HOSTS:
        raise Invalid(f"a rollout takes at most {limits.ROLLOUT_HOSTS:,} hosts, not {len(hosts):,}")
    change.expect(len(hosts))
    _check_actions(change, spec, hosts)
    _make_room(change, len(hosts))

    rollout = Rollout(
        name=name,
        spec=replace(spec, expect_reboot=spec.expect_reboot or spec.reboot),
        actions=spec.actions,
        created_by=change.caller.name,
        created_at=change.now,
        scope=change.caller.scope,
        counts={HostStep.PENDING: len(hosts)},
    )
    records = _in_order(change, rollout, hosts)
    for item in (*records, rollout):
        change.put_object(item)
    what = f"{', '.join(rollout.actions)} on {counted(len(hosts), 'host')}"
    log(change, Action.ROLLOUT_START, rollout, ": ".join(filter(None, (what, spec.reason))))
    if change.dry_run:
        change.notes += _preview(change, rollout, records)
    if spec.reinstall:
        change.caution = f"this deletes the Nodes of {counted(len(hosts), 'host')}, which must join again"
    elif len(hosts) > MANY_HOSTS:
        change.caution = f"this drains {counted(len(hosts), 'host')} in turn"
    return f"start rollout {name}: {what}"


def _check_actions(change: Change, spec: RolloutSpec, hosts: list[Host]) -> None:
    """Refuse a rollout whose action is sure to fail, before any host is drained."""
    if spec.reinstall and not (spec.will_remove_etcd_member or spec.unsafe):
        has_etcd_labels = any(host.node_etcd for host in change.inventory.hosts.values())
        if members := [
            each.name for each in hosts if (each.node_etcd if has_etcd_labels else each.control_plane)
        ]:
            raise Refused(
                f"cannot reinstall {listed(members)} without --will-remove-etcd-member: the etcd member of "
                "each must be removed, with 'etcdctl member remove'",
                Reason.ETCD_MEMBER,
            )
    if spec.job:
        jobs.check_template(change, spec.job)
    if spec.reboot and (without := [host.name for host in hosts if drivers.target_of(host) is None]):
        raise Refused(
            f"cannot reboot {listed(without)}: each host needs a Redfish BMC or an instance; "
            "give it one with 'conductorctl host update', or leave it out",
            Reason.NO_POWER_CONTROL,
        )


def _make_room(change: Change, hosts: int) -> None:
    """Delete the oldest rollouts that have ended, as far as the limits on what is stored require."""
    rollouts = change.objects(Rollout)
    sizes = Counter(record.rollout for record in change.inventory.objects.of(RolloutHost).values())
    ended = [each for each in rollouts.values() if each.state in ENDED]
    ended.sort(key=lambda each: each.created_at, reverse=True)
    while len(rollouts) >= limits.ROLLOUTS or sizes.total() + hosts > limits.ROLLOUT_HOSTS:
        if not ended:
            raise Refused(
                f"there can be {limits.ROLLOUTS} unfinished rollouts, with {limits.ROLLOUT_HOSTS:,} hosts in "
                f"all; finish or abort one of {listed(rollouts)}",
                Reason.LIMIT_REACHED,
            )
        oldest = ended.pop().name
        delete_records(change, oldest)
        del rollouts[oldest], sizes[oldest]


def _in_order(change: Change, rollout: Rollout, hosts: list[Host]) -> list[RolloutHost]:
    """Return the hosts' records, sorted by group. The hosts that lack the label make the last group."""
    by = rollout.spec.by

    def group_of(host: Host) -> str | None:
        node = change.context.node_of(host)
        return by and (node.labels if node else host.known_labels).get(by)

    groups = {host.id: group_of(host) for host in hosts}
    if by and (lacking := [host.name for host in hosts if groups[host.id] is None]):
        if len(lacking) == len(hosts):
            raise NotFound(f"none of these hosts has the label {by} to go by", Reason.ENTRY_NOT_FOUND)
        change.notes.append(f"these hosts lack the label {by}, and go last: {listed(lacking)}")
    hosts = sorted(hosts, key=lambda host: (groups[host.id] is None, groups[host.id] or ""))
    return [
        RolloutHost(
            name=record_name(rollout.name, host.id),
            rollout=rollout.name,
            host_id=host.id,
            host=host.name,
            node_name=host.node_name,
            position=position,
            group=groups[host.id],
        )
        for position, host in enumerate(hosts, 1)
    ]


def _preview(change: Change, rollout: Rollout, records: list[RolloutHost]) -> list[str]:
    async def list_pods() -> PodLists:
        pods = PodLists(change.context, rollout.spec)
        await pods.list_budgets()
        await pods.list_pods(records[:_HOSTS_LISTED])
        return pods

    pods, objects = change.awaited("pods", list_pods), change.inventory.objects
    demands = {record.host_id: pods.demands.get(record.host_id, Demand()) for record in records}
    others = {each.host_id: each.rollout for each in objects.of(RolloutHost).values() if each.in_flight}
    capacity, members = count_capacity(change)

    observed = Observed(change.inventory.hosts, members, capacity, others, pods.pod_budgets, demands)

    similar = [
        each
        for each in objects.of(Rollout).values()
        if each.seconds_per_host is not None
        and (each.actions, each.spec.expect_reboot) == (rollout.actions, rollout.spec.expect_reboot)
    ]
    latest = max(similar, key=lambda each: each.created_at, default=None)
    lines = preview(rollout, records, observed, latest, change.now)
    if len(records) > _HOSTS_LISTED:
        lines.append(f"only the pods of the first {_HOSTS_LISTED} hosts were looked at")
    return lines
