"""The history: storing it, reading it, and how far its notifications have got."""
