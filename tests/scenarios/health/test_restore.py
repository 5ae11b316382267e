"""A health check that a backup brings back."""

from conductor.model.health.checks import UnhealthyCondition
from conductor.model.health.commands import PauseHealthCheck, ResumeHealthCheck, SetHealthCheck
from tests.simulation.checked import CheckedRig


def test_arming_it_again_asks_though_an_ordinary_resume_does_not():
    with CheckedRig() as rig:
        rig.submit(rig.order(SetHealthCheck("workers", when=(UnhealthyCondition("Ready", "Unknown", 300),))))
        rig.settle()
        rig.back_up()

        def caution():
            rig.submit(order := rig.order(ResumeHealthCheck("workers"), dry_run=True))
            rig.settle()
            return rig.command_service.receipt(order.acknowledged[0].id).outcome.caution

        rig.submit(rig.order(PauseHealthCheck("workers")))
        assert caution() is None

        rig.restore()
        assert "it comes from a backup" in caution()
