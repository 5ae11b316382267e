import pytest

from conductor.model.watch_events import NodesListed
from tests.simulation.contract import LATER, KubernetesContract
from tests.simulation.kubernetes import ModelCluster
from tests.simulation.watches import MachineWatch, NodeWatch


class ContractCluster(ModelCluster):
    def until(self, condition):
        assert condition()

    def attach_volume(self, name, node_name):
        self.edit_node(node_name, volumes_attached=(*self.nodes[node_name].volumes_attached, name))

    def watch(self, listing):
        watch = (NodeWatch if listing is NodesListed else MachineWatch)(self)

        def next_event():
            watch.read()
            return watch.pending.popleft()

        return next_event


class TestModel(KubernetesContract):
    @pytest.fixture
    def site(self):
        return ContractCluster(lambda: LATER)
