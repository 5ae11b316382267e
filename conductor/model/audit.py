"""The audit: what one checked and repaired, and how to start and list them."""

from datetime import datetime

from msgspec import Struct

from conductor.model.methods import Command, Page, Paging
from conductor.model.text import counted, listed


class AuditReport(Struct, frozen=True, kw_only=True):
    id: int
    started_at: datetime
    finished_at: datetime
    checked: int = 0
    reread: int = 0  # The Nodes whose cached copy differed from the list.
    repaired: int = 0
    unrepaired: int = 0
    conflicts: int = 0
    missing: int = 0
    error: str | None = None
    # The pods that started after the drain, each as HOST: NAMESPACE/NAME.
    pods_on_locked_hosts: tuple[str, ...] = ()

    def describe(self) -> str:
        if self.error:
            return f"audit {self.id} failed: {self.error}"
        found = {"not repaired": self.unrepaired, "in conflict": self.conflicts, "with no Node": self.missing}
        rest = "".join(f", {number:,} {what}" for what, number in found.items() if number)
        if pods := self.pods_on_locked_hosts:
            rest += f"; left running on locked hosts: {listed(pods)}"
        return f"audit {self.id} checked {counted(self.checked, 'host')} and repaired {self.repaired:,}{rest}"


class RunAudit(Command, frozen=True):
    """Check every host against a fresh list of the Nodes."""

    routes = ("POST /audits",)
    quick = True


class ListAudits(Paging, frozen=True):
    """List audits, newest first."""

    routes = ("GET /audits",)
    reply = Page[AuditReport]
