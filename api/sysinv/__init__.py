"""The routes of StarlingX's sysinv for hosts and labels, under /v1, as its `system` CLI uses them."""
