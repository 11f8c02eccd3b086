"""Planted faults are caught and named; sound exports pass."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import tiny
from edgeclf.contract import Scaling
from edgeclf.data.load import load_dataset
from edgeclf.data.scaling import to_float
from edgeclf.graph.model import Constant, Graph, Quant
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from edgeclf.records import PruningStep
from edgeclf.verify.api import verify_bundle, verify_file
from edgeclf.verify.gate import Limits
from faults import FAULTS, edit, requantized, swap_classes, values


@pytest.mark.parametrize("name", FAULTS)
def test_planted_fault(cli, bundle, name):
    plant, code, cause = FAULTS[name]
    plant(bundle)
    result = cli("verify", "--json", "--junit", "gate.xml", "--markdown", "gate.md", code=code)
    if code == 2:
        assert cause in result.stderr
        assert len(result.stderr.splitlines()) <= 2
    else:
        assert json.loads(result.stdout)["diagnosis"]["cause"] == cause
        assert f"Cause: {cause}." in cli("verify", code=1).stdout


@pytest.mark.parametrize("seed", range(20))
def test_sound_export(tmp_path, seed):
    scaling = [Scaling(), Scaling(low=-1), Scaling(high=255)][seed % 3]
    shape = [(12, 10, 3), (16, 18, 1)][seed % 2]
    bundle = tiny.make_bundle(
        tmp_path, seed=seed, scaling=scaling, shape=shape, logits=seed % 5 == 0, test=1000
    )
    verdict = verify_bundle(bundle)
    assert verdict.passed, verdict.failures
    assert verdict.diagnosis is None


def test_swapped_classes_are_named(bundle):
    FAULTS["two_classes_swapped"][0](bundle)
    assert "'dog' for 'cat', 'cat' for 'dog'" in verify_bundle(bundle).diagnosis.explanation


def test_the_noisy_layer_is_named_first(bundle):
    FAULTS["outlier_in_calibration"][0](bundle)
    why = verify_bundle(tiny.seal(bundle)).diagnosis
    assert re.search(r"ratios: layer [12] .*layer [12] .*; layer 3 ", why.explanation)
    assert "--qat" in why.advice


def test_coarse_weights_are_quantization_and_not_pruning(bundle):
    def coarse(layer):
        step = layer.weights.quant.scale * 150
        weights = Constant(np.rint(layer.kernel / 150).astype(np.int8), Quant.of(step))
        bias = np.rint(layer.bias.values / 150).astype(np.int32)
        quant = Quant.of(layer.bias.quant.scale * 150)
        return replace(layer, weights=weights, bias=Constant(bias, quant))

    edit(bundle.tflite, -1, coarse)
    why = verify_bundle(tiny.seal(bundle)).diagnosis
    assert why.cause == "quantization"
    assert "of the weights" in why.explanation
    assert "ratios: layer 3 (FULLY_CONNECTED) weights" in why.explanation


def test_a_pruned_bundle_blames_pruning_only_if_its_weights_lose(bundle):
    step = PruningStep(widths=(16,), int8_bytes=9, macs=9, val_accuracy=0.95, holds=True)
    steps = (step, step.model_copy(update={"val_accuracy": 0.9, "chosen": True}))
    bundle, whole = tiny.seal(bundle, pruning=steps), bundle.tflite.read_bytes()
    FAULTS["outlier_in_calibration"][0](bundle)
    assert verify_bundle(tiny.seal(bundle)).diagnosis.cause == "quantization"

    def biased(shift):
        bundle.tflite.write_bytes(whole)

        def lean(layer):
            steps = np.array([shift, 0, 0, 0]) / layer.bias.quant.scale
            return values(layer, bias=lambda bias: bias + steps)

        edit(bundle.tflite, -1, lean)
        return verify_bundle(tiny.seal(bundle)).diagnosis

    why = biased(6)
    assert why.cause == "pruning"
    assert "from 95.00% to 90.00%" in why.explanation
    assert "--stage baseline" in why.advice
    assert biased(14).cause != "pruning"  # far more than validation saw


def test_red_and_blue_swapped(bundle):
    edit(bundle.tflite, 0, lambda layer: values(layer, lambda kernel: kernel[..., ::-1]))
    assert verify_bundle(tiny.seal(bundle)).diagnosis.cause == "colour order"


def test_classes_swapped_in_the_onnx_file_alone(bundle):
    layers = list(read_graph(bundle.tflite).layers)
    layers[3] = swap_classes(layers[3])
    bundle.onnx.write_bytes(tiny.to_onnx(Graph(tuple(layers))))
    why = verify_bundle(tiny.seal(bundle)).diagnosis
    assert why.cause == "class order"
    assert why.explanation.startswith("model.int8.onnx")


@pytest.mark.parametrize(("factor", "words"), [(0.3, "are clipped"), (100, "of its levels")])
def test_foreign_file_with_the_wrong_input_scale(bundle, tmp_path, factor, words):
    inputs = to_float(load_dataset(tmp_path / "data.npz").train.images, bundle.manifest.input)
    graph = tiny.quantize(read_graph(bundle.baseline), inputs, Scaling(high=factor))
    (file := tmp_path / "theirs.tflite").write_bytes(write_graph(graph))
    why = verify_file(file, bundle.baseline).diagnosis
    assert why.cause == "input range"
    assert words in why.explanation


def test_foreign_float_file_that_wants_another_range(bundle, tmp_path):
    other = tiny.make_bundle(tmp_path, "other", int8=False, scaling=Scaling(high=255))
    (file := tmp_path / "theirs.onnx").write_bytes(other.onnx.read_bytes())
    why = verify_file(file, bundle.baseline).diagnosis
    assert why.cause == "input range"
    assert "given 0..1" in why.explanation
    assert "on 0..255" in why.explanation


def test_limits_decide(bundle):
    edit(bundle.tflite, "input", lambda layer: requantized(layer, shift=128))
    verdict = verify_bundle(tiny.seal(bundle), limits=Limits(max_drop=100, max_class_drop=100))
    assert [check.name for check in verdict.failures] == ["agrees with TFLite"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("fashion-cnn.sparse.int8.tflite", "pruning"),
        ("fashion-cnn.stock.int8.onnx", None),
        ("fashion-slim.int8.tflite", None),
    ],
)
def test_real_files(shared, name, cause):
    data = load_dataset(shared / "data/fashion-mnist", test_only=True)
    baseline = shared / "models/fashion-cnn.float.tflite"
    verdict = verify_file(shared / "models" / name, baseline, data=data, scaling=Scaling(low=0))
    assert verdict.baseline_accuracy == pytest.approx(0.9057, abs=3e-4)
    assert (verdict.diagnosis and verdict.diagnosis.cause) == cause
    if cause:
        assert [check.observed for check in verdict.failures] == pytest.approx([1.36, 9.2], abs=0.5)
