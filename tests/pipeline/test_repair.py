import json
from dataclasses import replace
from pathlib import Path

import pytest

from edgeclf.contract import SplitPlan
from edgeclf.data.load import load_dataset
from edgeclf.data.scaling import to_float
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from edgeclf.pipeline.export import export
from edgeclf.pipeline.subject import new_subject
from edgeclf.recipe import Augment
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.batches import Length
from edgeclf.training.calibrate import calibrate
from edgeclf.training.constrained import Rounding
from edgeclf.training.distil import distil
from edgeclf.training.lesson import prepare_lesson
from edgeclf.training.quantize import quantize
from uneven import plain_int8, uneven

COMMAND = "export", "--int8", "uneven.tflite", "--input-range=0,1", "--data"


@pytest.fixture(scope="module")
def dataset(data):
    return load_dataset(data)


@pytest.fixture(scope="module")
def stubborn(dataset):
    return uneven(dataset, activation="HARD_SWISH")


def test_equalising_repairs_a_residual_model_without_retraining(cli, data, dataset):
    Path("uneven.tflite").write_bytes(model := uneven(dataset, activation="RELU"))
    assert plain_int8(model, dataset).drift.accuracy_loss.points > 3
    assert "equalised" in json.loads(cli(*COMMAND, data, "--json").stdout)["quantization"]


def test_a_users_model_is_retrained_only_on_request(cli, data, dataset, stubborn):
    Path("uneven.tflite").write_bytes(stubborn)
    assert plain_int8(stubborn, dataset).drift.accuracy_loss.points > 3
    assert "--qat" in cli(*COMMAND, data, code=1).stdout
    result = cli(*COMMAND, data, "--qat", "--json")
    assert json.loads(result.stdout)["quantization"] == "quantization-aware training"


def test_a_pruned_run_is_retrained_unless_forbidden_and_keeps_its_zeros(
    dataset, stubborn, tmp_path
):
    graph = read_graph(stubborn)
    kernel = graph.output.kernel.copy()
    kernel[:, ::2] = 0
    sparse = write_graph(
        graph.replacing({len(graph.layers) - 1: graph.output.with_weights(kernel)})
    )
    subject = new_subject("net", sparse, dataset, dataset.contract, SplitPlan(), seed=0)
    subject = replace(subject, pruned=sparse)
    assert not export(subject, int8=True, qat=False, out=tmp_path / "plain").verdict.passed
    repaired = export(subject, int8=True, out=tmp_path / "repaired")
    assert repaired.verdict.passed
    assert not read_graph(repaired.bundle.tflite).layers[-2].kernel[:, ::2].any()


def test_training_with_rounding_adapts_to_ranges_that_clip_and_the_file_agrees(dataset):
    model, contract = uneven(dataset, activation="RELU", loud=1), dataset.contract
    graph, sample = read_graph(model), to_float(dataset.train.images[:200], contract)
    ranges = calibrate(model, sample).ranges()
    ranges |= {i: (ranges[i][0] / 20, ranges[i][1] / 20) for i in range(1, len(graph.layers) - 1)}

    def accuracy(network):
        int8 = quantize(write_graph(network.to_graph()), ranges | network.ranges(sample), contract)
        answers = open_runner(int8, contract).outputs(dataset.test.images).argmax(1)
        return (answers == dataset.test.labels).mean()

    network = Rounding(graph, ranges)
    assert accuracy(network) < 0.8
    distil(network, prepare_lesson(graph, dataset.train, contract, Augment(), 0), Length(300), 0)
    assert accuracy(network) > 0.95
