"""Everything that is kept in SQL. Anyone may append a command; only the conductor writes the inventory."""
