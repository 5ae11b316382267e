"""Fixtures that run kube-conductor itself. Their logs are shown when a test fails."""

import collections
import contextlib
from pathlib import Path

import pytest

from tests.integration.support.fleet import Fleet
from tests.integration.support.site import SLOW_MACHINE_OPTIONS, SharedStandalone
from tests.integration.support.workload_fleet import WorkloadFleet
from tests.testbed import KubeProxy, manifests
from tests.testbed.deployment import Deployment


def pytest_collection_modifyitems(items):
    """Refuse tests that share an id, because `--dist loadfile` would run one of them and report success."""
    ids = collections.Counter(item.nodeid for item in items if Path(__file__).parent in item.path.parents)
    if shared := [test for test, count in ids.items() if count > 1]:
        raise pytest.UsageError(f"several tests have the same id: {', '.join(shared)}")


@pytest.fixture
def deploy(kubeconfig):
    """A function that starts a `Deployment`. By default it has only the rights that etc/ grants."""
    with contextlib.ExitStack() as cleanup:

        def deploy(kubeconfig=kubeconfig, **keywords):
            deployment = cleanup.enter_context(Deployment(kubeconfig, **keywords))
            cleanup.callback(lambda: print(deployment.logs()))
            return deployment

        yield deploy


@pytest.fixture
def standalone(deploy):
    """A conductor-standalone on SQLite, which is the quickest deployment to start."""
    return deploy()


@pytest.fixture
def deployment(transport_url, postgres_url, deploy):
    """conductor-api and conductor-service, on RabbitMQ and PostgreSQL."""
    return deploy(transport_url=transport_url, database_url=postgres_url)


@contextlib.contextmanager
def _standalone_behind_proxy(module, control_plane, service_account_token):
    control_plane.reset()
    options = SLOW_MACHINE_OPTIONS | getattr(module, "OPTIONS", {})
    with (
        KubeProxy(control_plane) as proxy,
        Deployment(proxy.kubeconfig(token=service_account_token), options=options) as deployment,
    ):
        yield SharedStandalone(deployment, proxy, control_plane.cluster)


@pytest.fixture(scope="module")
def module_site(request, control_plane, service_account_token):
    with _standalone_behind_proxy(request.module, control_plane, service_account_token) as site:
        yield site


@pytest.fixture(scope="module")
def module_workload_site(request, workload_control_plane):
    token = manifests.install_rbac(workload_control_plane)
    with _standalone_behind_proxy(request.module, workload_control_plane, token) as site:
        yield site


@pytest.fixture
def site(module_site):
    """A standalone with no hosts and no Nodes, started once for the module, with the module's `OPTIONS`."""
    module_site.empty()
    standalone = module_site.deployment.api
    start = len(standalone.log())
    yield module_site
    print(log := standalone.log()[start:])
    assert "Traceback" not in log


@pytest.fixture
def fleet(request, module_site, control_plane):
    """A `Fleet` on the module's standalone, for lifecycle tests. `MACHINES = True` installs the CRD."""
    fleet = Fleet(module_site, control_plane)
    if getattr(request.module, "MACHINES", False):
        fleet.crd.install()
    yield fleet
    print(log := fleet.log())
    fleet.clear()
    assert "Traceback" not in log


@pytest.fixture
def workload_fleet(module_workload_site, workload_control_plane, kubelets):
    """Like `fleet`, in an empty cluster with the real scheduler and controllers, and stand-in kubelets.

    The standalone is started once for the module, with the module's `OPTIONS`. See `WorkloadFleet`.
    """
    fleet = WorkloadFleet(module_workload_site, workload_control_plane, kubelets)
    yield fleet
    print(log := fleet.log())
    fleet.clear()
    assert "Traceback" not in log
