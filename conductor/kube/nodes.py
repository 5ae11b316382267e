"""Reading and writing Nodes."""

from functools import lru_cache
from typing import Any

from msgspec import Raw

from conductor.kube import wire
from conductor.kube.transport import METADATA_LIST, Query, Transport
from conductor.kube.wire import Wire
from conductor.model.nodes import Node, NodeVersion, Taint
from conductor.model.sync import DeleteNode, GetNode, ListNodeVersions, PatchNode, VersionPage

NODES = "/api/v1/nodes"
_VERSIONS_PER_PAGE = 1_000


class _Spec(Wire):
    taints: tuple[Taint, ...] | None = None
    unschedulable: bool | None = None
    providerID: str | None = None


class _Node(Wire):
    """The spec must be readable, since a patch writes the whole list of taints back."""

    metadata: wire.Metadata
    spec: _Spec | None = None
    status: Raw = wire.NULL


class _Condition(Wire):
    type: str | None = None
    status: str | None = None


class _Address(Wire):
    type: str | None = None
    address: str | None = None


class _Info(Wire):
    bootID: str | None = None


class _Status(Wire):
    conditions: list[_Condition] | None = None
    addresses: list[_Address] | None = None
    node_info: _Info | None = None


def decode(data: bytes | Raw) -> Node:
    """A Node whose status cannot be read is not Ready."""
    node = wire.decode(data, _Node)
    metadata, spec, status = node.metadata, node.spec or _Spec(), wire.decode_or_empty(node.status, _Status)
    return Node(
        metadata.name,
        metadata.uid,
        metadata.version,
        labels={_shared(key): _shared(value) for key, value in (metadata.labels or {}).items()},
        # Kubernetes allows a NUL here, and PostgreSQL does not. No foreign value is written back.
        annotations={
            _shared(key): value.replace("\0", "\N{REPLACEMENT CHARACTER}")
            for key, value in (metadata.annotations or {}).items()
        },
        taints=spec.taints or (),
        cordoned=bool(spec.unschedulable),
        ready=_Condition("Ready", "True") in (status.conditions or ()),
        boot_id=(status.node_info and status.node_info.bootID) or "",
        provider_id=spec.providerID or "",
        addresses=tuple(
            each.address for each in status.addresses or () if each.type == "InternalIP" and each.address
        ),
    )


@lru_cache(maxsize=16_384)
def _shared(text: str) -> str:
    """One copy of a text that many Nodes carry. Some versions of Python never free an interned one."""
    return text


def get(transport: Transport, request: GetNode) -> Node | None:
    data = transport.find(f"{NODES}/{request.name}", Raw)
    return None if data is None else decode(data)


def list_all(transport: Transport) -> list[Node]:
    return [decode(item) for item in transport.items(NODES)]


def list_versions(transport: Transport, request: ListNodeVersions) -> VersionPage:
    query: Query = {"limit": _VERSIONS_PER_PAGE, "continue": request.cursor}
    data = transport.send("GET", NODES, accept=METADATA_LIST, query=query)
    page = wire.decode(data, wire.Page[wire.Identified])
    found = (item.metadata for item in page.items or ())
    versions = [NodeVersion(each.name, each.uid, each.version) for each in found]
    return VersionPage(versions, page.metadata.cursor or None)


def patch(transport: Transport, request: PatchNode) -> Node:
    # A part with nothing to change is left out: to a merge patch, null means "remove them all".
    metadata = {"labels": dict(request.labels), "annotations": dict(request.annotations)}
    spec = {"taints": request.taints, "unschedulable": request.cordoned}
    changes: dict[str, Any] = {"metadata": {name: part for name, part in metadata.items() if part}}
    if spec := {name: part for name, part in spec.items() if part is not None}:
        changes["spec"] = spec
    node = request.node
    return decode(transport.patch(f"{NODES}/{node.name}", node.uid, node.version, changes))


def delete(transport: Transport, request: DeleteNode) -> None:
    transport.delete(f"{NODES}/{request.name}", request.uid)
