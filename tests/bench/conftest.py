import pytest

from tiny import make_bundle


@pytest.fixture(scope="session")
def tiny_bundle(tmp_path_factory):
    """Shared by these tests, which do not change it."""
    return make_bundle(tmp_path_factory.mktemp("bench"))
