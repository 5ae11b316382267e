"""The options of the [conductor] group."""

from oslo_config import cfg

OPTS = [
    cfg.FloatOpt(
        "poll_interval",
        default=2,
        min=0,
        help="Seconds between looks at the journal, for commands whose wake-up was lost. 0 turns them off.",
    ),
    cfg.FloatOpt(
        "lease_ttl",
        default=6,
        min=1,
        help="Seconds of silence after which a standby takes over from the active conductor, on PostgreSQL.",
    ),
    cfg.IntOpt(
        "max_pending", default=10_000, min=1, help="How many commands may wait before new ones are refused."
    ),
]
