"""Connections, tables, the schema, and the lease."""
