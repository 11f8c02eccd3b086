"""Odd but honest data goes through the whole job, or is explained."""

import json
from pathlib import Path

import numpy as np
import pytest

RECIPE = 'layers = [{ type = "dense", units = 64 }]\n[training]\nmin_steps = 400\nbalance = true'


def write(counts, shape=(6, 6, 1), noise=10, contrast=100):
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(counts)), counts)
    patterns = 128 + random.uniform(-contrast, contrast, (len(counts), *shape))
    images = patterns[labels] + random.normal(0, noise, (len(labels), *shape))
    np.savez("odd.npz", x=images.clip(0, 255).astype(np.uint8), y=labels)
    Path("net.toml").write_text(RECIPE)


@pytest.mark.parametrize(
    ("counts", "shape"),
    [([30] * 200, (6, 6, 1)), ([200, 200, 3], (6, 6, 1)), ([3000, 30], (3, 17, 3))],
    ids=["200 classes", "a class of three", "two classes at 100 to 1, not square"],
)
def test_it_works(cli, counts, shape):
    write(counts, shape)
    cli("train", "net.toml", "--data", "odd.npz")
    cli("prune", "--epochs", 1)
    assert json.loads(cli("export", "--int8", "--json").stdout)["accuracy"] > 0.95


def test_constant_images_are_explained(cli):
    write([50, 50], noise=0, contrast=0)
    assert "odd.npz" in cli("run", "net.toml", "--data", "odd.npz", code=2).stderr


def test_labels_that_say_nothing_give_no_bundle(cli):
    write([500] * 10, contrast=0)
    assert "near chance" in cli("run", "net.toml", "--data", "odd.npz", code=2).stderr
    assert not Path("exported").exists()


def test_nan_is_named(cli):
    np.savez("odd.npz", x=np.full((20, 4, 4), np.nan), y=np.arange(20) % 2)
    assert "NaN" in cli("run", "small-mlp", "--data", "odd.npz", code=2).stderr
