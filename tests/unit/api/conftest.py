import contextlib

import pytest

from tests.unit.api.service import LocalService


@pytest.fixture
def serve(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield lambda **keywords: cleanup.enter_context(LocalService(tmp_path, **keywords))


@pytest.fixture
def service(serve):
    return serve()


@pytest.fixture
def http(service):
    return service.admin
