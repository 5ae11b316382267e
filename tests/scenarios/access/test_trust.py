"""A token's scope matches only on labels that a kubelet cannot give itself."""

import pytest

from conductor.model.access import Role, Scope
from conductor.model.errors import Invalid
from conductor.model.history.events import Caller
from conductor.model.hosts.commands import AdoptHosts
from conductor.model.labels.commands import AssignLabels
from conductor.model.lifecycle.commands import LockHost
from conductor.model.rules.commands import SetRule
from conductor.store.access.tokens import Tokens
from tests.scenarios.access.teams import EDITOR, KEY, MAINTAINER
from tests.scenarios.rules.steps import concerns

ASSIGN = AssignLabels(host="new", labels={KEY: "a"})


def test_a_node_cannot_put_itself_in_a_scope(teams):
    Tokens(teams.database).create("ml", Role.EDITOR, selector="team=ml")
    teams.add("new", labels={"team": "ml"})
    assert "a kubelet can set or remove the label team" in teams.forbidden(ASSIGN, EDITOR)
    teams.forbidden(LockHost("new"), MAINTAINER)
    [concern] = concerns(teams)
    assert concern.startswith("token ml: ") and "'conductorctl host adopt new --labels team'" in concern

    teams.must(AdoptHosts(names=("new",), labels=("team",)))
    teams.must(ASSIGN, caller=EDITOR)
    assert concerns(teams) == []


def test_a_rule_puts_a_host_in_a_scope_only_if_it_is_trusted(teams):
    teams.add("new", labels={"gpu": "true"})
    teams.must(SetRule("team", selector="gpu", labels={"team": "ml"}))
    teams.forbidden(ASSIGN, EDITOR)
    teams.must(SetRule("team", selector="gpu", labels={"team": "ml"}, trust_nodes=True))
    teams.must(ASSIGN, caller=EDITOR)


def test_a_node_cannot_enter_a_scope_by_dropping_a_label(teams):
    others = Caller("others", scope=Scope(Role.EDITOR, selector="team!=db"))
    teams.add("new", labels={"team": "db"})
    teams.edit("new", labels={"team": None})
    teams.forbidden(ASSIGN, others)
    teams.must(AssignLabels(host="ml1", labels={KEY: "a"}), caller=others)
    with pytest.raises(Invalid, match="cannot select on !team"):
        Tokens(teams.database).create("others", Role.EDITOR, selector="!team")
