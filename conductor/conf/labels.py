"""[labels]"""

from oslo_config import cfg

OPTS = [
    cfg.ListOpt(
        "need_lock", default=[], help="Keys of labels that may be assigned or removed only on a locked host."
    ),
]
