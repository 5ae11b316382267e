from tests.integration.conftest import deploy

__all__ = ["deploy"]
