"""What a rollout does to each drained host, apart from running a Job.

An action runs again from its top after a restart, a pause or a `Failure`. So whatever must not be repeated
goes through `run.once`.
"""

from conductor.engine.power.readings import power_of
from conductor.engine.rollouts.run import RolloutRun
from conductor.model.conditions import rollouts as conditions
from conductor.model.conditions.lifecycle import NOT_SYNCED
from conductor.model.labels.commands import AssignLabels
from conductor.model.lifecycle.commands import PrepareJoin, ReinstallHost
from conductor.model.lifecycle.join import why_not_joined
from conductor.model.power.commands import RebootHost
from conductor.model.power.records import PowerAction
from conductor.model.records import replace
from conductor.model.requests import Failure, FailureKind
from conductor.model.rollouts.hosts import Result, Task


async def label(run: RolloutRun) -> None:
    """Set labels while the host is locked, as [labels] need_lock requires of some."""
    await run.once(AssignLabels(host=run.host.uuid, labels=dict(run.rollout.spec.labels), overwrite=True))
    while run.node and run.host.stamped_revision < run.host.revision:
        await run.wait(NOT_SYNCED(why=run.host.reason) if run.host.reason else conditions.LABELS_PENDING())


async def reinstall(run: RolloutRun) -> None:
    """Delete the Node and make a join token. A runner or a provisioner then installs the machine."""
    spec, uuid = run.rollout.spec, run.host.uuid
    await run.once(
        ReinstallHost(uuid, unsafe=spec.unsafe, will_remove_etcd_member=spec.will_remove_etcd_member)
    )
    await run.until_drained()
    if run.host.control_plane:
        return  # It joins with the cluster's keys, which we do not hold.
    if run.host.awaiting_install and not run.host.join:
        await run.issue(PrepareJoin(uuid))
    while run.host.join and not run.host.join.checked:
        await run.wait(why_not_joined(run.host))


async def execute(run: RolloutRun) -> None:
    """Offer the host to a runner, and wait for its report."""
    while run.record.claim is None:
        await run.until_drained()
        run.update(replace(run.record, offered=Task.EXEC))
        await run.wait(conditions.EXEC_OFFERED(run.rollout.name))
    while (claim := run.record.claim) and claim.result is None:
        await run.wait(conditions.EXEC_RUNNING(by=claim.by))
    assert claim
    may_be_rebooting = claim.result == Result.DISCONNECTED and run.rollout.spec.reboots_itself
    if claim.result != Result.SUCCEEDED and not may_be_rebooting:
        template = conditions.EXEC_FAILED if claim.result == Result.FAILED else conditions.EXEC_DISCONNECTED
        raise Failure(template(message=claim.message), kind=FailureKind.PERMANENT)


async def reboot(run: RolloutRun) -> None:
    """Power the machine off and on. The recovery then waits for the Node's new boot id."""
    # Nobody is there to check that this is the right machine, so its identity must be confirmed.
    await run.once(RebootHost(run.host.uuid, reason=run.rollout.lock_reason, require_match=True))
    while (request := power_of(run.context, run.host).request) and request.running:
        await run.wait(conditions.REBOOTING("", *request.conditions, phase=request.phase))
    if request is None:
        cause = conditions.REBOOT_TARGET_GONE()
    elif request.action is not PowerAction.REBOOT:
        cause = conditions.REBOOT_REPLACED(by=request.by, verb=request.action.verb)
    elif request.operation.failure:
        cause = conditions.REBOOT_FAILED("", *request.conditions)
    else:
        return
    raise Failure(cause, kind=FailureKind.PERMANENT)
