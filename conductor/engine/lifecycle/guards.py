"""Checks and steps that the handlers of lock, unlock, reinstall, delete and join-config share."""

from datetime import timedelta

from conductor.engine.runtime.change import Change
from conductor.model.errors import Refused
from conductor.model.hosts.host import Host
from conductor.model.kubernetes.nodes import Node
from conductor.model.lifecycle import join
from conductor.model.reasons import Reason


def no_node_name_error(host: Host, verb: str) -> Refused:
    return Refused(
        f"cannot {verb} {host.name}: it has no Node name; give it one with 'conductorctl host update'",
        Reason.NO_NODE_NAME,
    )


def awaiting_join(change: Change, host: Host, node: Node | None) -> Host:
    """Return the host with a join token that is wanted for the whole of [lifecycle] join_limit."""
    until = change.now + timedelta(seconds=change.conf.lifecycle.join_limit)
    return join.awaiting(host, None if join.is_old_node(host, node) else node, until, change.context.random)
