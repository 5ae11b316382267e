"""The views of managed resources that HTTP and RPC clients get."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from conductor.model.cloud.ledger import BalancerSpec, ManagedResource, ProfileSpec, RowState
from conductor.model.cloud.owner_tags import CloudScope, Part
from conductor.model.conditions.condition import Condition


class _ResourceView(Struct, frozen=True, kw_only=True):
    name: str
    state: RowState
    waiting_for: tuple[str, ...]
    blocked: tuple[str, ...]
    conditions: tuple[Condition, ...] = ()
    parts: Mapping[Part, str]  # The values are the parts' ids in the cloud.
    scope: CloudScope | None
    created_at: datetime

    @staticmethod
    def _shared(managed: ManagedResource) -> dict[str, Any]:
        fields = {name: getattr(managed, name) for name in _ResourceView.__struct_fields__}
        return fields | {"name": managed.title}


class LoadBalancerView(_ResourceView, frozen=True, kw_only=True):
    status: str  # Octavia's provisioning status, as last observed.
    address: str | None
    floating_address: str | None
    port: int
    members: Mapping[str, str]  # Maps each member's host name to its address.
    selector: str | None
    allow: tuple[str, ...]
    subnet_id: str

    @classmethod
    def of(cls, managed: ManagedResource, spec: BalancerSpec) -> "LoadBalancerView":
        return cls(
            **cls._shared(managed),
            status=managed.status,
            address=managed.address,
            floating_address=managed.floating_address,
            port=spec.port,
            members={member.name: member.address for member in managed.members},
            selector=spec.selector,
            allow=tuple(sorted(spec.allow)),
            subnet_id=spec.place.subnet_id,
        )


class ProfileView(_ResourceView, frozen=True, kw_only=True):
    policy: dict[str, Any]

    @classmethod
    def of(cls, managed: ManagedResource, spec: ProfileSpec) -> "ProfileView":
        return cls(**cls._shared(managed), policy=json.loads(spec.policy))
