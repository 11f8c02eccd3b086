import pytest

import tiny


@pytest.fixture
def bundle(tmp_path):
    return tiny.make_bundle(tmp_path)
