"""Everything that talks to Kubernetes. The rest of the conductor uses only `cluster.Cluster`."""
