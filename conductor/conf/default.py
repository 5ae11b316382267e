"""The options of the [DEFAULT] and [database] groups. oslo.messaging adds `transport_url` to the first."""

import os
from pathlib import Path

from oslo_config import cfg

OPTS = [
    cfg.StrOpt(
        "state_dir",
        sample_default="$XDG_STATE_HOME/kube-conductor",
        help="Directory for the SQLite database and the first admin token. "
        "The default is ~/.local/state/kube-conductor where XDG_STATE_HOME is not set.",
    ),
]


def state_dir(conf: cfg.ConfigOpts) -> Path:
    """Return the state directory, creating it if necessary."""
    home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    path = Path(conf.state_dir or home / "kube-conductor").expanduser().absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


DATABASE_OPTS = [
    cfg.StrOpt(
        "connection",
        secret=True,
        sample_default="sqlite:///$state_dir/inventory.db",
        help="SQLAlchemy URL of a SQLite or PostgreSQL database, such as "
        "postgresql://conductor:PASSWORD@db.example.com/conductor.",
    ),
    cfg.FloatOpt("timeout", default=10, min=1, help="Seconds to wait for a connection or for a lock."),
]


def connection_url(conf: cfg.ConfigOpts) -> str:
    return str(conf.database.connection or f"sqlite:///{state_dir(conf) / 'inventory.db'}")
