"""A cluster that two teams share, and callers with the scopes of their tokens."""

from conductor.model.access import Role, Scope
from conductor.model.history.events import Caller
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.labels.commands import AssignLabels
from tests.simulation.rollouts.site import RolloutRig

EDITOR = Caller("ml", scope=Scope(Role.EDITOR, ("ml.example.com/*",), "team=ml"))
MAINTAINER = Caller("ml-ops", scope=Scope(Role.MAINTAINER, selector="team=ml"))
KEY = "ml.example.com/pool"


class Teams(RolloutRig):
    def __init__(self, **options):
        super().__init__(**options)
        self.add("ml1", "ml2", labels={"team": "ml", "zone": "a"})
        self.add("db1", labels={"team": "db", "zone": "a"})
        self.must(AdoptHosts(all=True, labels=("team",)))

    def move(self, name, team):
        self.must(AssignLabels(host=name, labels={"team": team}, overwrite=True))

    def forbidden(self, command, caller):
        """Check that a command and its dry run are refused for their scope, and return the cause."""
        before = self._contents()
        receipts = [self.run(command, caller, dry_run=dry_run) for dry_run in (True, False)]
        for receipt in receipts:
            assert receipt.error, receipt.outcome
            assert (receipt.error.code, receipt.error.reason) == ("Forbidden", "OutOfScope"), receipt.error
        assert self._contents() == before
        return receipts[-1].error.detail

    def having(self, key=KEY):
        """Return the value of a label on each Node that has it."""
        return {name: node.labels[key] for name, node in self.cluster.nodes.items() if key in node.labels}

    def _contents(self):
        tables = ("header", "hosts", "entries", "objects", "history")
        return [self.database.rows(f"SELECT * FROM {table}") for table in tables], len(self.writes)
