"""The driver for Octavia, Neutron and Nova."""
