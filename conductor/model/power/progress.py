"""How far a command that reads or changes a host's power has got."""

from conductor.model.commands.receipts import PowerChanged, PowerChecked, Progress
from conductor.model.inventory.meta import InventoryMeta
from conductor.model.power.records import HostPower, Phase


def towards(goal: PowerChanged | PowerChecked, power: HostPower | None, meta: InventoryMeta) -> Progress:
    if power is None:
        return _failed("the host has left the inventory, or no longer has a BMC or an instance")
    if isinstance(goal, PowerChecked):
        if power.check_wanted_at is not None:
            return Progress(total=1)
        return _failed(power.check_error) if power.check_error else Progress(done=1, total=1)
    request = power.request
    if request is None or request.id != goal.request_id:
        return _failed("a later power request has replaced this one; 'conductorctl history' says whose")
    if request.phase is Phase.FAILED:
        return _failed(request.message)
    if request.phase is Phase.DONE:
        return Progress(done=1, total=1, report=f"the power is {request.action.result}")
    if meta.pause:
        return Progress(total=1, waiting_for=(meta.writes_blocked or "",), stalled=True)
    return Progress(total=1, waiting_for=(request.describe(),))


def _failed(why: str) -> Progress:
    return Progress(total=1, waiting_for=(why,), stalled=True, failed=True)
