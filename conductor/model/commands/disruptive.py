"""The commands that must not run long after they were cast, since they take something out of service."""

from conductor.model.cloud import commands as cloud
from conductor.model.health import commands as health
from conductor.model.lifecycle import commands as lifecycle
from conductor.model.power import commands as power
from conductor.model.rollouts import commands as rollouts

DISRUPTIVE = frozenset(
    kind.name()
    for kind in (
        lifecycle.LockHost,
        lifecycle.LockHosts,
        lifecycle.ReinstallHost,
        lifecycle.DeleteHost,
        power.PowerOnHost,  # Someone may be working on the machine by then.
        power.PowerOffHost,
        power.RebootHost,
        rollouts.StartRollout,
        rollouts.ResumeRollout,
        rollouts.RetryRolloutHosts,
        rollouts.SkipRolloutHosts,
        rollouts.ClaimRolloutHost,
        health.SetHealthCheck,
        health.ResumeHealthCheck,
        cloud.DeleteLoadBalancer,
        cloud.DeleteProfile,
        cloud.TeardownCloud,
        cloud.PurgeCloud,
    )
)
