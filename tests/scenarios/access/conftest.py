import pytest

from tests.scenarios.access.teams import Teams


@pytest.fixture
def teams():
    with Teams() as teams:
        yield teams
