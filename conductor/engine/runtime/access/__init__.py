"""Holding a command to its caller's scope."""
