"""Fixtures that run kube-conductor itself. Their logs are shown when a test fails."""

import contextlib

import pytest

from tests.testbed.deployment import Deployment


@pytest.fixture
def deploy(kubeconfig):
    """Starts a `Deployment` from its keywords. By default it has only the rights that etc/ grants."""
    with contextlib.ExitStack() as cleanup:

        def deploy(kubeconfig=kubeconfig, **keywords):
            deployment = cleanup.enter_context(Deployment(kubeconfig, **keywords))
            cleanup.callback(lambda: print(deployment.logs()))
            return deployment

        yield deploy


@pytest.fixture
def standalone(deploy):
    """conductor-standalone on SQLite: the quickest to start."""
    return deploy()


@pytest.fixture
def deployment(transport_url, postgres_url, deploy):
    """conductor-api and conductor-service, on RabbitMQ and PostgreSQL."""
    return deploy(transport_url=transport_url, database_url=postgres_url)
