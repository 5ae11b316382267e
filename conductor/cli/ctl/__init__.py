"""conductorctl, which speaks HTTP only."""
