"""The labels that tell whether a Node runs an API server or an etcd member."""

import functools
from collections.abc import Mapping

from msgspec import Struct

# kubeadm and most installers set the first, older ones the second, and RKE the third.
CONTROL_PLANE_LABELS = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
)
ETCD_LABELS = ("node-role.kubernetes.io/etcd",)


class RoleLabels(Struct, frozen=True):
    """Extra labels that mark a control-plane or etcd Node, each given as KEY or KEY=VALUE."""

    control_plane: tuple[str, ...] = ()
    etcd: tuple[str, ...] = ()

    def is_control_plane(self, labels: Mapping[str, str]) -> bool:
        return _has_any(labels, CONTROL_PLANE_LABELS + self.control_plane)

    def is_etcd(self, labels: Mapping[str, str]) -> bool:
        return _has_any(labels, ETCD_LABELS + self.etcd)


USUAL_ROLES = RoleLabels()


def _has_any(labels: Mapping[str, str], wanted: tuple[str, ...]) -> bool:
    return any(
        key in labels and (not equals or labels[key] == value) for key, equals, value in _split(wanted)
    )


@functools.cache
def _split(wanted: tuple[str, ...]) -> list[tuple[str, str, str]]:
    return [text.partition("=") for text in wanted]
