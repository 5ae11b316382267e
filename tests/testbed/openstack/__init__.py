"""Real Keystone, Neutron, Octavia and Nova on loopback. No machine boots and no packet flows."""

from tests.testbed.openstack.bed import OpenStack

__all__ = ["OpenStack"]
