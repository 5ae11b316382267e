"""The options of the [rules] group."""

from oslo_config import cfg

_YEAR = 365 * 86_400

OPTS = [
    cfg.FloatOpt(
        "forget_after",
        default=600,
        min=0,
        max=_YEAR,
        help="Seconds after its Node has gone at which a host that a rule adopted is forgotten.",
    ),
    cfg.IntOpt(
        "hold_after_hosts",
        min=0,
        max=1_000,
        help="How many hosts may lose a rule's entries, or gain its taints, within hold_window because "
        "others have removed their labels. Any more wait for 'rule confirm'. If unset, it is a fifth of the "
        "hosts that matched (for gains, of all hosts), at least 1 and at most 10.",
    ),
    cfg.FloatOpt(
        "hold_window",
        default=900,
        min=1,
        max=_YEAR,
        help="Seconds over which hold_after_hosts is counted.",
    ),
    cfg.FloatOpt(
        "startup_grace",
        default=120,
        min=0,
        max=_YEAR,
        help="Seconds for which a Node may have the start-up taint before 'status' reports it.",
    ),
]
