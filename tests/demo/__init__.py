"""A tour of kube-conductor on a throw-away cluster. tools/demo runs it."""
