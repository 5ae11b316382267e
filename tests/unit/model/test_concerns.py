"""What `status` reports is made from conditions, and every command in their advice can be typed as it is."""

import re

import msgspec
import pytest

from conductor.model.conditions import health, status
from conductor.model.conditions.condition import INTERNAL_ERROR, templates
from conductor.model.errors import Invalid
from conductor.model.inventory.line_errors import InvalidFile
from conductor.model.status.attention import Concern

WITHOUT_PROGRAM = re.compile(r"(?<!\w)'(host|label|taint|rule|rollout|budget|health|cloud|audit) [a-z]")


@pytest.mark.parametrize("template", templates().values(), ids=lambda each: each.reason)
def test_a_command_in_advice_starts_with_its_program(template):
    assert not WITHOUT_PROGRAM.search(f"{template.advice} {template.sysinv_advice}")


def test_a_concern_without_advice_of_its_own_gives_that_of_its_cause():
    failing = Concern.of("", status.KEY_FAILING("rollout kernel", INTERNAL_ERROR(error="KeyError")))
    assert (failing.subject, failing.next_step) == ("rollout kernel", "report the fault")
    assert failing.problem.startswith("failing: internal error: KeyError")

    held = Concern.of("health check", status.CHECK_HELD("workers", health.TOO_MANY_LATELY()))
    assert held.next_step == "look for a common cause; 'conductorctl health show workers' lists the hosts"


def test_a_script_gets_a_concerns_reason_beside_its_words():
    found = msgspec.to_builtins(Concern.of("host", status.NODE_NOT_READY("w1")))
    assert (found["subject"], found["problem"]) == ("host w1", "its Node is NotReady")
    assert (found["condition"]["reason"], found["condition"]["needs_person"]) == ("HostNodeNotReady", True)


def test_a_script_sees_a_fault_in_a_file_as_any_other_invalid_input():
    assert InvalidFile.at(3, "a quote is open").problem() == Invalid("line 3: a quote is open").problem()
