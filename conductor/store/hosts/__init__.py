"""Hosts, their entries, and what is stored of their Nodes."""
