"""Reads the ledger of managed cloud resources, and answers queries about it without a conductor."""

import sqlalchemy as sa

from conductor.model.cloud.commands import check_name
from conductor.model.cloud.ledger import BalancerSpec, ManagedResource, ProfileSpec, RowState
from conductor.model.cloud.views import LoadBalancerView, ProfileView
from conductor.model.commands.receipts import Progress, RowsInState
from conductor.model.errors import NotFound, Refused
from conductor.model.methods import Page
from conductor.model.reasons import Reason
from conductor.model.records import replace
from conductor.model.text import listed, quoted
from conductor.store import objects
from conductor.store.hosts import inventory
from conductor.store.sql.database import Database


def load_resources(connection: sa.Connection) -> list[ManagedResource]:
    """Return the managed resources, oldest first."""
    return sorted(objects.load(connection, ManagedResource), key=lambda resource: resource.created_at)


def live_resources(connection: sa.Connection) -> list[ManagedResource]:
    return [resource for resource in load_resources(connection) if resource.live]


def save_resource(connection: sa.Connection, resource: ManagedResource) -> None:
    objects.save(connection, {(resource.kind, resource.name): resource})


def cancel_deletions(connection: sa.Connection) -> list[ManagedResource]:
    """Cancel every unfinished deletion after a restore, and return the resources concerned.

    Load balancers and instance profiles go back to `creating`. Sweeps and instance deletions are marked as
    finished, without touching the cloud.
    """
    resources = [each for each in load_resources(connection) if each.state is RowState.DELETING]
    for resource in resources:
        state = RowState.CREATING if resource.creates_parts else RowState.DELETED
        save_resource(connection, replace(resource, state=state, operation=None))
    return resources


def check_empty(connection: sa.Connection) -> None:
    """Raise Refused if the ledger still holds resources, which would leak if the database were dropped."""
    if resources := live_resources(connection):
        raise Refused(
            f"the ledger still holds {listed([str(resource) for resource in resources])}; "
            "start the conductor and run 'conductorctl cloud teardown' first",
            Reason.NOT_LEFTOVER,
        )


def progress(connection: sa.Connection, goal: RowsInState) -> Progress:
    """Return how many of the goal's resources have reached its state, and what the others wait for."""
    resources = [each for each in load_resources(connection) if each.id in goal.row_ids]
    behind = [resource for resource in resources if resource.state != goal.state]
    total = len(goal.row_ids)
    done = total - len(behind)
    # A missing record must have been deleted, because only deleted ones are pruned.
    if len(resources) < total and goal.state == RowState.READY:
        return Progress(total=total, waiting_for=("it has been deleted since",), stalled=True, failed=True)
    if superseded := [resource for resource in behind if resource.wanted != (goal.state == RowState.READY)]:
        why = tuple(f"{resource} is {resource.state} now" for resource in superseded)
        return Progress(done=done, total=total, waiting_for=why, stalled=True, failed=True)
    if behind and inventory.load_meta(connection).pause:
        return Progress(done=done, total=total, waiting_for=("the conductor is paused",), stalled=True)
    lines = [
        *(f"{resource} is blocked: {why}" for resource in behind for why in resource.blocked),
        *(
            f"{resource}: {why}"
            for resource in behind
            if not resource.blocked
            for why in resource.waiting_for or [resource.state]
        ),
    ]
    addresses = [
        f"{resource} is at {resource.endpoint}"
        for resource in resources
        if resource.state is RowState.READY and resource.endpoint
    ]
    swept = [
        f"nothing with our mark is left in {resource.scope}"
        for resource in resources
        if not behind and resource.scope and resource.is_teardown
    ]
    return Progress(
        done=done,
        total=total,
        waiting_for=tuple(lines[:20]),
        stalled=bool(behind) and all(resource.blocked for resource in behind),
        report="; ".join(addresses + swept) or None,
    )


class CloudReads:
    """Answers queries about load balancers and instance profiles from the ledger."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def load_balancers(self) -> Page[LoadBalancerView]:
        specs = ((each, each.spec) for each in self.resources())
        views = [LoadBalancerView.of(each, spec) for each, spec in specs if isinstance(spec, BalancerSpec)]
        return Page(views)

    def load_balancer(self, name: str) -> LoadBalancerView:
        check_name(name)
        for view in self.load_balancers().items:
            if view.name == name:
                return view
        raise NotFound(
            f"there is no load-balancer {quoted(name)}; 'conductorctl lb list' shows them",
            Reason.CLOUD_RESOURCE_NOT_FOUND,
        )

    def profiles(self) -> Page[ProfileView]:
        specs = ((each, each.spec) for each in self.resources())
        return Page([ProfileView.of(each, spec) for each, spec in specs if isinstance(spec, ProfileSpec)])

    def resources(self) -> list[ManagedResource]:
        with self._database.reading() as connection:
            return live_resources(connection)
