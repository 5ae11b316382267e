"""A proxy in front of the API server, with which a test forces an order of events or a failure."""

from tests.testbed.kube_proxy.proxy import KubeProxy

__all__ = ["KubeProxy"]
