"""Conversion between our hosts and sysinv's ihost fields."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from falcon import to_query_str
from msgspec import Meta, Struct

from api.exchange import Exchange
from conductor.model.errors import Invalid
from conductor.model.hosts.host import Host, NodeState
from conductor.model.hosts.states import DRAINING_STATES, State
from conductor.model.power.records import HostPower, PowerAction
from conductor.model.power.requests import PowerState
from conductor.model.text import quoted

PERSONALITIES = ("controller", "worker", "storage", "edgeworker")
SET_ONCE = ("personality", "subfunctions", "mgmt_mac", "mgmt_ip")
DETAILS = (
    *SET_ONCE,
    *("apparmor", "bm_ip", "bm_type", "bm_username", "boot_device", "clock_synchronization", "console"),
    *("hw_settle", "install_output", "location", "max_cpu_mhz_configured", "rootfs_device", "serialid"),
    *("sw_version", "tboot", "ttys_dcd", "vsc_controllers"),
)

# Placeholders for what only StarlingX's own agents know. The CLI fails without some of them, and
# sends another request if the others are missing.
_BLANK: dict[str, Any] = dict.fromkeys(
    (
        *DETAILS,
        *("config_applied", "config_status", "config_target", "cstates_available", "device_image_update"),
        *("install_state", "install_state_info", "iscsi_initiator_name", "max_cpu_mhz_allowed", "peers"),
        *("min_cpu_mhz_allowed", "nvme_host_id", "nvme_host_nqn", "vim_progress_status"),
    )
) | {"action": "none", "capabilities": {}, "reboot_needed": False, "reserved": "False", "uptime": 0}

_IN_FLIGHT = {
    State.DRAINING: ("lock", "Locking"),
    State.BLOCKED: ("lock", "Locking (blocked)"),
    State.UNLOCKING: ("unlock", "Unlocking"),
    State.REINSTALLING: ("reinstall", "Reinstalling"),
    State.DELETING: ("delete", "Deleting"),
    State.FORGETTING: ("", "Forgetting"),
}


_POWER_TASKS = {
    PowerAction.ON: ("power-on", "Powering-on"),
    PowerAction.OFF: ("power-off", "Powering-off"),
    PowerAction.REBOOT: ("reboot", "Rebooting"),
}


def ihost(host: Host, power: HostPower | None = None) -> dict[str, Any]:
    """Return a host as sysinv's API shows it."""
    # Callers take `locked` to mean that the workloads are gone, so a host is not locked until it is drained.
    unlocked = host.state in (State.UNLOCKED, State.UNLOCKING, *DRAINING_STATES)
    ready = host.node is NodeState.READY
    enabled = unlocked and ready and host.state is not State.UNLOCKING
    failed = host.state is State.UNLOCKED and host.node is NodeState.NOT_READY
    operational = "enabled" if enabled else "disabled"
    availability = "available" if enabled else "online" if ready else "failed" if failed else "offline"
    action, task = _IN_FLIGHT.get(host.state, ("", ""))
    if host.state in DRAINING_STATES and host.drain and host.drain.force:
        action, task = f"force-{action}", f"Force {task}"
    if power and power.running:
        action, task = _POWER_TASKS[power.running.action]
    # A new boot id shows that someone has powered the machine on since the reading.
    if power and power.reading and power.reading.state is PowerState.OFF and not enabled:
        availability = "power-off" if power.reading.boot_id == host.boot_id else availability

    details, joined = host.details, host.node_uid is not None
    personality = details.get("personality") or (
        "controller" if host.control_plane else "worker" if joined else None
    )
    subfunctions = dict.fromkeys(filter(None, (personality, *details.get("subfunctions", "").split(","))))
    reinstalling = host.awaiting_install or action == "reinstall"
    return {
        **_BLANK,
        **{name: value for name, value in details.items() if name in DETAILS},
        "id": host.id,
        "uuid": host.uuid,
        "hostname": host.hostname or host.node_name,
        "personality": personality,
        "subfunctions": ",".join(subfunctions) or None,
        "location": {"locn": details["location"]} if "location" in details else {},
        "administrative": "unlocked" if unlocked else "locked",
        "operational": operational,
        "availability": availability,
        "subfunction_oper": operational,
        "subfunction_avail": availability,
        "invprovision": "provisioned" if joined else "provisioning" if unlocked else "unprovisioned",
        "inv_state": "reinstalling" if reinstalling else "inventoried" if joined else None,
        "ihost_action": action,
        "task": task,
        "created_at": host.created_at.isoformat(),
        "updated_at": host.updated_at and host.updated_at.isoformat(),
    }


def details(fields: Mapping[str, Any]) -> dict[str, str | None]:
    """Return sysinv's fields as a host's details.

    A BMC password is accepted, so that existing scripts run, but it is not kept.
    """
    return {name: _detail(name, value) for name, value in fields.items() if name != "bm_password"}


def _detail(name: str, value: Any) -> str | None:
    if name not in DETAILS:
        raise Invalid(f"{quoted(name)} cannot be set; these can: hostname, {', '.join(sorted(DETAILS))}")
    if name == "location" and isinstance(value, dict) and value.keys() <= {"locn"}:
        value = value.get("locn")
    if isinstance(value, dict | list):
        raise Invalid(f"{name} must be a string")
    if value is None or value == "":
        return None
    if name == "personality" and value not in PERSONALITIES:
        raise Invalid(f"personality {quoted(str(value))} must be one of {', '.join(PERSONALITIES)}")
    return str(value).lower().replace("-", ":") if name == "mgmt_mac" else str(value)


class ListQuery(Struct, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=0, le=2**31)] = 0  # 0 selects the list's own default.
    marker: str | None = None
    sort_dir: Literal["asc", "desc"] = "asc"


def collection(exchange: Exchange, name: str, items: list[dict[str, Any]], limit: int) -> dict[str, Any]:
    if not limit or len(items) < limit:
        return {name: items}
    request = exchange.request
    query = to_query_str({**request.params, "limit": limit, "marker": items[-1]["uuid"]})
    return {name: items, "next": f"{request.prefix}{request.path}{query}"}
