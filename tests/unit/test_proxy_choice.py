"""Which proxy the environment gives a server. Nothing here opens a connection."""

import pytest
from kubernetes.client.rest import should_bypass_proxies

from conductor.kube.client import proxy_settings
from conductor.kube.kubeconfig import ClusterInfo


@pytest.mark.parametrize(
    ("server", "proxy"),
    [
        ("https://api.example", "http://proxy.example:3128"),
        ("http://api.example", None),
        ("https://api.internal.example", None),
        ("https://192.0.2.7:6443", None),
        ("https://127.0.0.1:6443", None),
        ("https://[::1]:6443", None),
        ("https://localhost:6443", None),
    ],
)
def test_https_proxy_applies_to_https_except_for_loopback_and_no_proxy(server, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", ".internal.example, 192.0.2.0/24")
    monkeypatch.setenv("ALL_PROXY", "http://another.example")
    url, no_proxy = proxy_settings(ClusterInfo(server=server))
    assert (url if url and not should_bypass_proxies(server, no_proxy) else None) == proxy
