"""Commands that read or change a host's power."""

from typing import ClassVar

from conductor.model.kubernetes import syntax
from conductor.model.methods import HostCommand
from conductor.model.power.records import PowerAction


class CheckPower(HostCommand, frozen=True):
    """Read a host's power state from its BMC or its cloud. `get_power` returns what was read."""

    routes = ("POST /hosts/{host}/power/status",)
    since = "1.1"


class PowerCommand(HostCommand, frozen=True, kw_only=True):
    """A command that changes a host's power. It is done once the new state has been read back."""

    since = "1.1"
    action: ClassVar[PowerAction]

    reason: str = ""
    # Refuse unless the machine is known to be the Node's. A mismatch is refused either way.
    require_match: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        syntax.check_text("the reason", self.reason)


class PowerOnHost(PowerCommand, frozen=True, kw_only=True):
    """Power a host on."""

    routes = ("POST /hosts/{host}/power/on",)
    action = PowerAction.ON


class ShutdownCommand(PowerCommand, frozen=True, kw_only=True):
    """A command that takes a machine down, and so needs a locked host."""

    force: bool = False  # Cut the power without trying a clean shutdown first.
    skip_drain: bool = False  # If the Node is NotReady, go ahead whatever its drain is waiting for.


class PowerOffHost(ShutdownCommand, frozen=True, kw_only=True):
    """Shut a locked host down, and cut its power if that takes too long."""

    routes = ("POST /hosts/{host}/power/off",)
    action = PowerAction.OFF


class RebootHost(ShutdownCommand, frozen=True, kw_only=True):
    """Power a locked host off, and then on again."""

    routes = ("POST /hosts/{host}/power/reboot",)
    action = PowerAction.REBOOT
