"""The binding of a host to the cloud instance that it runs on."""

import re

from msgspec import Struct

from conductor.model.conditions.cloud import OTHER_INSTANCE
from conductor.model.conditions.condition import Condition
from conductor.model.errors import Invalid
from conductor.model.kubernetes.nodes import Node
from conductor.model.owner_tags import CloudScope, Part, System
from conductor.model.text import quoted

_FORMS = {
    System.OPENSTACK: re.compile(
        r"(?:openstack://[^/]*/)?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})", re.I
    ),
    System.AWS: re.compile(r"(?:aws://(?:/[-a-z0-9]*)?/)?(i-[0-9a-f]{8,17})"),
}


class InstanceId(Struct, frozen=True):
    system: System
    id: str

    @classmethod
    def try_parse(cls, text: str) -> "InstanceId | None":
        """Parse a providerID or a bare instance id. Return None if the text is neither."""
        for system, form in _FORMS.items():
            if found := form.fullmatch(text):
                return cls(system, found[1].lower())
        return None

    @classmethod
    def parse(cls, text: str) -> "InstanceId":
        if found := cls.try_parse(text):
            return found
        raise Invalid(
            f"{quoted(text)} does not name an instance: give a server's uuid, an EC2 id such as i-0abc1234, "
            "or a providerID that starts with openstack:// or aws://"
        )


class Instance(Struct, frozen=True):
    """The cloud instance that a host is bound to."""

    scope: CloudScope
    id: str
    # The Node's providerID at the time of binding, if it names no instance (k3s://, for example).
    provider_id: str = ""

    def __str__(self) -> str:
        return f"{Part.INSTANCE} {self.id}"

    def contradiction(self, node: Node | None) -> Condition | None:
        """Return why the Node may be running on another machine, or None if its providerID agrees."""
        if node is None or node.provider_id in ("", self.provider_id):
            return None
        if InstanceId.try_parse(node.provider_id) == InstanceId(self.scope.system, self.id):
            return None
        return OTHER_INSTANCE(self, provider_id=quoted(node.provider_id))
