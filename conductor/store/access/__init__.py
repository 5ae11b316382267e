"""API tokens and login sessions."""
