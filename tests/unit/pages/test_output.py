"""Who sees the output of a rollout's command, on the pages and over REST."""

import pytest

from conductor.model.access import Role, Scope
from conductor.model.conditions.rollouts import EXEC_FAILED
from conductor.model.rollouts.hosts import HostStep
from tests.unit.pages.conftest import Visitor

FAILED = {
    "step": HostStep.FAILED,
    "cause": EXEC_FAILED(message="exit status 1"),
    "output": "the password is hunter2",
}


def sees_output(pages, token):
    visitor = Visitor(pages)
    visitor.sign_in(token)
    replies = [
        visitor.open("/ui/rollouts/patch"),
        visitor.open("/ui/rollouts/patch", refresh=1),
        visitor.simulate_get("/api/v1/rollouts/patch", headers={"X-Auth-Token": token}),
        visitor.simulate_get("/api/v1/rollouts/patch/hosts", headers={"X-Auth-Token": token}),
    ]
    assert all("exit status 1" in reply.text for reply in replies)
    (sees,) = {"hunter2" in reply.text for reply in replies}
    assert ("shown only to admins" in replies[0].text) == replies[2].json["hosts"][0]["output_hidden"] != sees
    return sees


def test_only_admins_and_the_starter_see_it_even_in_a_shared_rendering(pages, monkeypatch):
    monkeypatch.setattr("api.pages.site._SHORTEST_LIFETIME", 600)
    monkeypatch.setattr("api.pages.site._LONGEST_LIFETIME", 600)
    pages.save_rollout("patch", FAILED, scope=Scope(Role.MAINTAINER))
    tokens = [
        pages.tokens.create("alice", Role.MAINTAINER),
        pages.tokens.create("mallory", Role.MAINTAINER),
        pages.tokens.create("root", Role.ADMIN),
        pages.tokens.create("ed", Role.EDITOR, keys=["ml/*"]),
        pages.token,
    ]
    assert [sees_output(pages, token) for token in tokens] == [True, False, True, False, False]


@pytest.mark.parametrize("role", [Role.READER, Role.MAINTAINER])
def test_a_token_that_has_inherited_an_admins_name_does_not_see_it(pages, role):
    pages.save_rollout("patch", FAILED)
    assert not sees_output(pages, pages.tokens.create("alice", role))
