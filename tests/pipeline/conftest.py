import shutil

import pytest

from edgeclf.pipeline.train import train
from tiny import write_data

RECIPE = """
layers = [
    { type = "conv", filters = 24, padding = "same" },
    { type = "batchnorm" },
    { type = "maxpool" },
    { type = "dense", units = 48 },
]
[training]
epochs = 3
[split]
size = 0.3
"""


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "patterns.npz"
    return write_data(path, train=3000, test=1500, noise=25)


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    (path := tmp_path_factory.mktemp("recipe") / "net.toml").write_text(RECIPE)
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory, recipe, data):
    return train(recipe, str(data), out=tmp_path_factory.mktemp("runs") / "net", h5=True)


@pytest.fixture
def run_folder(trained, tmp_path):
    """A copy of the trained run, as deep as the original so that its data is still found."""
    return shutil.copytree(trained.subject.folder, tmp_path / "net")
