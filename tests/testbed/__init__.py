"""Real services on loopback, and proxies that make them fail on cue, for tests, benchmarks and the demo.

Each service and proxy is a context manager. Nothing here imports pytest: the fixtures are in conftest.py.
"""

from tests.testbed.cluster import Cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.environment import isolated_environment
from tests.testbed.kube_client import KubeClient, KubeError
from tests.testbed.kube_proxy import KubeProxy
from tests.testbed.ports import free_port, is_listening
from tests.testbed.postgres import PostgreSQL
from tests.testbed.process import Process
from tests.testbed.programs import program
from tests.testbed.rabbitmq import RabbitMQ
from tests.testbed.tcp_proxy import TcpProxy
from tests.testbed.waiting import wait_for

__all__ = [
    "Cluster",
    "ControlPlane",
    "KubeClient",
    "KubeError",
    "KubeProxy",
    "PostgreSQL",
    "Process",
    "RabbitMQ",
    "TcpProxy",
    "free_port",
    "is_listening",
    "isolated_environment",
    "program",
    "wait_for",
]
