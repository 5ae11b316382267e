"""The conductor: the inventory, and the one thread that makes the cluster match it."""
