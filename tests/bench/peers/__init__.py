"""Programs that the conductor is measured against. Each keeps one label at the value "ok"."""
