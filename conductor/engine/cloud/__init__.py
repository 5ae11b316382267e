"""Keeping the clouds as the ledger says they should be."""
