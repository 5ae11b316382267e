"""conductorctl label, taint and annotation: assign, remove, release and rename."""

from typing import Any

from conductor.cli.ctl import arguments
from conductor.cli.ctl.labels.base import AssignEntries, DropEntries, RenameEntries
from conductor.model.labels import commands


class LabelAssignCommand(AssignEntries):
    """Put labels on Nodes and keep them there."""

    command = commands.AssignLabels
    examples = (
        "worker-1 rack=r12 node-role.kubernetes.io/storage=",
        "--selector 'rack in (r12,r13)' tier=gold --overwrite",
    )


class LabelRemoveCommand(DropEntries):
    """Take managed labels off Nodes for good."""

    command = commands.RemoveLabels
    examples = ("worker-1 rack tier", "--all tier --dry-run")


class LabelReleaseCommand(DropEntries):
    """Stop managing labels, and leave them on the Nodes."""

    command = commands.ReleaseLabels
    examples = ("worker-1 rack",)


class LabelRenameCommand(RenameEntries):
    """Give a managed label another key, and keep its value on each host.

    Each Node gets one patch, so it always has one of the two keys.
    """

    command = commands.RenameLabel
    examples = ("worker-1 rack example.com/rack", "--all tier example.com/tier")


class TaintAssignCommand(AssignEntries):
    """Put taints on Nodes and keep them there.

    They are written as for kubectl. EFFECT is NoSchedule, PreferNoSchedule or NoExecute.
    """

    command = commands.AssignTaints
    item = arguments.TAINT
    examples = ("worker-1 dedicated=gpu:NoSchedule", "--selector rack=r12 maintenance:NoExecute")

    def entry_fields(self, items: list[str]) -> dict[str, Any]:
        return {"taints": arguments.taints(items)}


class TaintRemoveCommand(DropEntries):
    """Take managed taints off Nodes for good.

    A key without an effect stands for all of its effects.
    """

    command = commands.RemoveTaints
    item = "KEY[:EFFECT]"
    examples = ("worker-1 dedicated:NoSchedule", "--all maintenance")


class TaintReleaseCommand(DropEntries):
    """Stop managing taints, and leave them on the Nodes."""

    command = commands.ReleaseTaints
    item = "KEY[:EFFECT]"
    examples = ("worker-1 dedicated",)


class TaintRenameCommand(RenameEntries):
    """Give a managed taint another key or effect, and keep its value on each host.

    OLD and NEW are KEY or KEY:EFFECT. Without an effect in NEW, each taint keeps its own.
    """

    command = commands.RenameTaint
    examples = ("--all gpu nvidia.com/gpu", "worker-1 spot:NoSchedule spot:PreferNoSchedule")


class AnnotationAssignCommand(AssignEntries):
    """Put annotations on Nodes and keep them there."""

    command = commands.AssignAnnotations
    examples = ("worker-1 'example.com/owner=Storage team, building 4'",)


class AnnotationRemoveCommand(DropEntries):
    """Take managed annotations off Nodes for good."""

    command = commands.RemoveAnnotations
    examples = ("worker-1 example.com/owner",)


class AnnotationReleaseCommand(DropEntries):
    """Stop managing annotations, and leave them on the Nodes."""

    command = commands.ReleaseAnnotations
    examples = ("--all example.com/owner",)


class AnnotationRenameCommand(RenameEntries):
    """Give a managed annotation another key, and keep its value on each host."""

    command = commands.RenameAnnotation
    examples = ("--all owner example.com/owner",)
