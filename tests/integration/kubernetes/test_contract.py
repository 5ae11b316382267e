"""The contract of the simulation's Kubernetes model, run against the real API server."""

import queue
import threading

import pytest

from conductor.kube import nodes
from conductor.model.machines import Machine
from conductor.model.watch_events import MachinesListed
from tests.integration.support.kubernetes import connect
from tests.simulation.contract import KubernetesContract
from tests.simulation.kubernetes import PAGE
from tests.testbed import manifests, wait_for
from tests.testbed.kubelets import LEASES, lease_manifest
from tests.testbed.volumes import Volumes


class RealSite:
    until = staticmethod(wait_for)

    def __init__(self, cluster, kubeconfig, volumes):
        self.attach_volume = volumes.attach
        self.stopping = threading.Event()
        self._cluster = cluster
        self._kube = connect(kubeconfig)
        self._crd = manifests.MachineCrd(cluster)
        self.perform, self.install_crd = self._kube.perform, self._crd.install
        self.add_node, self.delete_node = cluster.add_node, cluster.delete_node
        self.add_budget, self.finish_pod = cluster.add_budget, cluster.finish_pod

    def add_pod(self, name, node_name, *, controller="ReplicaSet", labels=None, finished=False, running=True):
        phase = "Succeeded" if finished else "Running"
        self._cluster.add_pod(name, node_name, owner=controller, labels=labels, phase=phase, ready=running)

    def renew_lease(self, name):
        self._cluster.apply(LEASES, lease_manifest(self._cluster.node(name)))

    def delete_crd(self):
        self._crd.remove(wait=False)

    def watch(self, listing):
        heard = queue.SimpleQueue()

        def report(observation):
            about_machines = isinstance(getattr(observation, "item", observation), Machine | MachinesListed)
            if about_machines == (listing is MachinesListed):
                heard.put(observation)

        self._kube.watch(report, self.stopping)
        return lambda: heard.get(timeout=30)


class TestRealServer(KubernetesContract):
    @pytest.fixture
    def site(self, cluster, kubeconfig, monkeypatch):
        monkeypatch.setattr(nodes, "_VERSIONS_PER_PAGE", PAGE)
        with Volumes(cluster) as volumes:
            site = RealSite(cluster, kubeconfig, volumes)
            yield site
            site.stopping.set()
