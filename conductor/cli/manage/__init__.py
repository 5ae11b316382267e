"""conductor-manage, which works on the database and the cluster directly."""
