"""Commands that start an operation on a host."""

from conductor.model.commands.base import HostCommand


class LockHost(HostCommand, frozen=True, kw_only=True):
    """Cordon a host's Node and drain it."""

    force: bool = False  # delete what eviction will not, and do not wait on a dead kubelet
    powered_off: bool = False  # set the out-of-service taint until the unlock
    unsafe: bool = False  # skip the guards on how much of the cluster may be out of service


class UnlockHost(HostCommand, frozen=True):
    """Bring a host back into service. This also cancels a drain."""


class ReinstallHost(HostCommand, frozen=True, kw_only=True):
    """Delete a locked host's Node so that a fresh installation can join in its place."""

    unsafe: bool = False


class DeleteHost(HostCommand, frozen=True, kw_only=True):
    """Delete a locked host, its instance and its Node. With `drain`, lock it first."""

    drain: bool = False
    force: bool = False  # as for a lock
    unsafe: bool = False
    keep_instance: bool = False


class PrepareJoin(HostCommand, frozen=True):
    """Make sure that a host has a valid join token. The token itself is read with `join_config`."""

    quick = True
