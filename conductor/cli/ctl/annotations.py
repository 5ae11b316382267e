"""conductorctl annotation ..."""

from conductor.cli.ctl.entries import AssignEntries, DropEntries
from conductor.model.commands.entries import AssignAnnotations, ReleaseAnnotations, RemoveAnnotations


class Assign(AssignEntries):
    """Put annotations on Nodes and keep them there."""

    command = AssignAnnotations
    examples = ("worker-1 'example.com/owner=Storage team, building 4'",)


class Remove(DropEntries):
    """Take managed annotations off Nodes for good."""

    command = RemoveAnnotations
    examples = ("worker-1 example.com/owner",)


class Release(DropEntries):
    """Stop managing annotations, and leave them on the Nodes."""

    command = ReleaseAnnotations
    examples = ("--all example.com/owner",)
