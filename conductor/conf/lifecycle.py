"""The options of the [lifecycle] group."""

from oslo_config import cfg, types

_YEAR = 365 * 86_400
_LABEL = types.String(regex=r"^[-\w./]+(=[-\w.]*)?$")

OPTS = [
    cfg.StrOpt(
        "max_unavailable",
        default="10%",
        regex=r"^[0-9]{1,6}%?$",
        help="How many Nodes a lock may leave out of service, whether they are locked, cordoned by someone "
        "else or NotReady: a number, or a percentage of all Nodes. One is always allowed.",
    ),
    cfg.ListOpt(
        "control_plane_labels",
        default=[],
        item_type=_LABEL,
        help="Labels, each KEY or KEY=VALUE, that mark a Node which runs an API server. The node-role labels "
        "control-plane, controlplane and master always do.",
    ),
    cfg.ListOpt(
        "etcd_labels",
        default=[],
        item_type=_LABEL,
        help="Labels, each KEY or KEY=VALUE, that mark a Node which runs an etcd member. The node-role label "
        "etcd always does. If no Node has any of them, each control-plane Node is taken to run one.",
    ),
    cfg.FloatOpt(
        "drain_deadline",
        default=600,
        min=0,
        max=_YEAR,
        help="Seconds after which an unfinished drain shows as blocked. It keeps trying.",
    ),
    cfg.ListOpt(
        "startup_taints",
        default=[],
        item_type=types.String(regex=r"^[-\w./]+(=[-\w.]*)?:(NoSchedule|PreferNoSchedule|NoExecute)$"),
        help="Taints, each KEY[=VALUE]:EFFECT, that every join configuration has for start-up only. They are "
        "not managed, so they are not put back when their owner lifts them.",
    ),
    cfg.StrOpt(
        "cri_socket",
        help="The container runtime's socket in every join configuration, such as "
        "unix:///run/containerd/containerd.sock. kubeadm needs it only on a machine with several runtimes.",
    ),
    cfg.FloatOpt(
        "token_lifetime",
        default=3_600,
        min=2,
        max=_YEAR,
        help="Seconds for which a join token is valid. It is extended while the join is awaited.",
    ),
    cfg.FloatOpt(
        "join_limit",
        default=7 * 86_400,
        min=2,
        max=_YEAR,
        help="Seconds after the last unlock or join-config past which a token is not extended.",
    ),
]
