"""Faults on the real services, under load, and a check of what the clients were told."""
