"""A damaged file is refused or runs. It never crashes, hangs or raises anything else."""

import os
import time

import numpy as np
import pytest
from click.testing import CliRunner

import tiny
from edgeclf.bundle import MANIFEST
from edgeclf.cli.main import main
from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import pack, unpack
from edgeclf.runtimes import rehearsal
from edgeclf.runtimes.runner import open_runner


@pytest.mark.parametrize("which", ["tflite", "onnx", "baseline"])
def test_models(tmp_path, damage, which):
    bundle, refused = tiny.make_bundle(tmp_path), 0
    path, images = getattr(bundle, which), np.full((2, *tiny.SHAPE), 200, np.uint8)
    for _ in damage(path, 45):
        try:
            assert len(open_runner(path, bundle.manifest.input).probabilities(images)) == 2
        except InputError as error:
            assert str(path) in str(error)
            assert "\n" not in str(error)
            refused += 1
    assert refused >= 5


@pytest.mark.parametrize("operands", [slice(1), slice(None)])
def test_a_convolution_without_its_weights(tmp_path, operands):
    """LiteRT 2.4 segfaults when they are marked as left out."""
    path = tiny.make_bundle(tmp_path).tflite
    model = unpack(path)
    conv = model.subgraphs[0].operators[0]
    conv.inputs = [conv.inputs[0], -1, conv.inputs[2]][operands]
    path.write_bytes(pack(model))
    with pytest.raises(InputError, match="damaged"):
        open_runner(path)


def test_manifests(tmp_path, damage):
    path = tiny.make_bundle(tmp_path, test=40).folder / MANIFEST
    for _ in damage(path, 35):
        result = CliRunner().invoke(main, ["verify", str(path.parent)])
        assert result.exit_code in (0, 1, 2), result.output
        assert result.exit_code < 2 or "Error: " in result.stderr


@pytest.mark.parametrize("action", [os.abort, lambda: time.sleep(30)])
def test_a_crash_or_hang_stays_in_the_child(action, monkeypatch):
    monkeypatch.setattr(rehearsal, "SECONDS", 1)
    with pytest.raises(InputError, match="is damaged"):
        rehearsal.rehearse("m.tflite", action)
