"""[api]"""

from oslo_config import cfg

OPTS = [
    cfg.StrOpt("bind", default="127.0.0.1:6385", help="HOST:PORT to listen on."),
    cfg.FloatOpt(
        "command_timeout",
        default=10,
        min=0.1,
        help="Seconds to wait for the conductor to decide a command, before it is withdrawn.",
    ),
    cfg.FloatOpt(
        "sync_wait",
        default=5,
        min=0,
        help="Seconds that a change of labels waits to be synced, unless its caller says otherwise.",
    ),
    cfg.FloatOpt(
        "async_deadline",
        default=300,
        min=1,
        help="Seconds for which a command that nobody waits for may still be applied.",
    ),
]
