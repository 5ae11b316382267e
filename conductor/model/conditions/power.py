"""What a power request waits for, and why one is refused or fails."""

from conductor.model.conditions.condition import Condition, Template

SIGNAL_SENT = Template("PowerSignalSent", "{subject} has been asked to {signal}")
SHUTDOWN_SENT = Template(
    "ShutdownSent", "{subject} has been asked to shut down; the power is cut after {seconds} s"
)
EARLIER_SIGNAL = Template("EarlierPowerSignal", "{subject} has yet to follow an earlier request to {signal}")
SHUTDOWN_REFUSED = Template("ShutdownRefused", "a clean shutdown was refused: {causes}")
KUBELET_UNSEEN = Template("KubeletMayBeBack", "its kubelet may be back, since {why}")

SIGNAL_IGNORED = Template(
    "PowerSignalIgnored",
    "{subject} agreed to {signal}, but the power is {state} after {seconds} s",
    needs_person=True,
)
SIGNAL_UNANSWERED = Template(
    "PowerSignalUnanswered",
    "{subject} did not answer the request to {signal}, but the power is {state} after {seconds} s",
    needs_person=True,
)
POWER_NOT_CUT = Template("PowerNotCut", "its power was not cut, as {causes}")
RESTORED = Template(
    "PowerRequestRestored", "the inventory was restored from a backup, and this may have been done since"
)
TARGET_CHANGED = Template("PowerTargetChanged", "{subject} is no longer the host's")
HOST_CHANGED = Template("PowerHostChanged", "the host is {state} now")

ANOTHER_MACHINE = Template("AnotherMachine", "this is another machine: {detail}", needs_person=True)
MAYBE_ANOTHER_MACHINE = Template(
    "MaybeAnotherMachine", "this may be another machine: {detail}", needs_person=True
)
LOCK_IS_QUEUED = Template("PowerLockQueued", "its lock is still in the queue")
IN_SERVICE = Template("PowerInService", "it is {state}", "lock it first")
STILL_DRAINING = Template(
    "PowerStillDraining",
    "it is {state}",
    "wait for the drain to finish, or run 'conductorctl host lock {subject} --force'",
    "wait for the drain to finish, or use 'system host-lock --force'",
)
DRAIN_NOT_DONE = Template(
    "PowerDrainNotDone",
    "its drain waits for more than its dead kubelet: {what}",
    "--skip-drain goes ahead anyway",
    "conductorctl's --skip-drain goes ahead anyway",
)
NO_DRIVER = Template(
    "NoPowerControl",
    "it has no BMC and no instance",
    "give it one with 'conductorctl host update {subject} --bmc' or '--instance'",
)

_REFUSAL = "cannot {verb} {subject}: {causes}"
_CORRECT = "correct it with 'conductorctl host update {subject} --{flag}'"
REFUSED = Template("PowerRefused", _REFUSAL, "{advice}", "{sysinv_advice}")
WRONG_ADDRESS = Template("WrongMachineAddress", _REFUSAL, _CORRECT, needs_person=True)
WRONG_OR_REPLACED = Template(
    "WrongOrReplacedMachine",
    _REFUSAL,
    _CORRECT + "; if the machine was replaced, use --no-{flag} first, which forgets the old Node's report",
    needs_person=True,
)


def refusal(verb: str, host: str, cause: Condition) -> Condition:
    """Return the refusal of a power command, with the advice of its cause."""
    advice, sysinv_advice = cause.advice(), cause.advice(for_sysinv=True)
    return REFUSED(host, cause, verb=verb, advice=advice, sysinv_advice=sysinv_advice)
