"""The thin HTTP API: it checks, journals, casts and reads, and decides nothing."""
