"""The commands and queries for budgets, which limit how many hosts may be out of service."""

from conductor.model.budgets import budgets
from conductor.model.budgets.budgets import Availability, HostBudget
from conductor.model.errors import Invalid
from conductor.model.kubernetes import syntax
from conductor.model.kubernetes.selectors import Selector
from conductor.model.methods import Command, Page, Query


class SetBudget(Command, frozen=True, kw_only=True):
    """Add a budget, or replace the one of that name."""

    routes = ("POST /budgets",)
    positional = ("budget", "max_unavailable")
    since = "1.1"

    budget: str
    max_unavailable: str | int
    selector: str | None = None
    per: str | None = None

    def __post_init__(self) -> None:
        budgets.check_name(self.budget)
        budgets.check_max_unavailable(str(self.max_unavailable))
        if self.selector is not None:
            if not self.selector.strip():
                raise Invalid("the selector is empty; leave it out for a budget that covers every Node")
            Selector.parse(self.selector)
        if self.per is not None:
            syntax.check_key(self.per)


class DeleteBudget(Command, frozen=True):
    """Delete a budget."""

    routes = ("DELETE /budgets/{budget}",)
    positional = ("budget",)
    since = "1.1"

    budget: str

    def __post_init__(self) -> None:
        budgets.check_name(self.budget)


class ListBudgets(Query, frozen=True):
    """List the budgets that have been set."""

    routes = ("GET /budgets",)
    since = "1.1"
    reply = Page[HostBudget]


class GetAvailability(Query, frozen=True):
    """Show what is out of service, the queue of locks, and the room in each budget."""

    routes = ("GET /availability",)
    since = "1.1"
    reply = Availability
