"""[lifecycle]"""

from oslo_config import cfg

_YEAR = 365 * 86_400

OPTS = [
    cfg.StrOpt(
        "max_unavailable",
        default="10%",
        regex=r"^[0-9]{1,6}%?$",
        help="How many hosts a lock may leave locked or NotReady: a number, or a percentage of the hosts "
        "that have joined. One is always allowed.",
    ),
    cfg.FloatOpt(
        "drain_deadline",
        default=600,
        min=0,
        max=_YEAR,
        help="Seconds after which an unfinished drain shows as blocked. It keeps trying.",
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
