"""The options of the [cloud], [openstack] and [aws] groups."""

import os

from oslo_config import cfg

from conductor.model.owner_tags import System

OPTS = [
    cfg.StrOpt(
        "cluster_name",
        help="What the cluster is called in the names and marks of its cloud resources. "
        "The default is its name in the kubeconfig.",
    ),
    cfg.FloatOpt("timeout", default=30, min=0.1, help="Seconds to wait for an answer from a cloud."),
    cfg.FloatOpt(
        "late_arrival",
        default=60,
        min=0,
        help="Seconds for which a create that was not answered may still turn up. "
        "Until then it is not sent again, and a teardown is not done.",
    ),
    cfg.IntOpt("workers", default=4, min=1, max=32, help="How many requests may be in flight to each cloud."),
]

OPENSTACK_OPTS = [cfg.StrOpt("cloud", help="Name of an entry in clouds.yaml. Without it: OS_CLOUD.")]

AWS_OPTS = [
    cfg.StrOpt("region", help="Region of the cluster's instances. Without it: the one that boto3 finds."),
    cfg.StrOpt("profile", help="Profile in the AWS configuration. Without it: boto3's usual credentials."),
]


def named_systems(conf: cfg.ConfigOpts) -> set[System]:
    """Return the configured clouds. They are searched for leftovers even if the ledger has nothing there."""
    named = {
        System.OPENSTACK: conf.openstack.cloud or os.environ.get("OS_CLOUD"),
        System.AWS: conf.aws.region or conf.aws.profile,
    }
    return {system for system, name in named.items() if name}
