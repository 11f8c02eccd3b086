"""Depthwise networks whose channel ranges are so uneven that plain int8 ruins them."""

import json
from pathlib import Path

import numpy as np
import pytest

from edgeclf.compress.int8 import Quantizer
from edgeclf.contract import InputContract
from edgeclf.data.load import load_dataset
from edgeclf.graph.model import DEPTHWISE
from edgeclf.graph.write import write_graph
from edgeclf.recipe import Augment
from edgeclf.training.batches import Length
from edgeclf.training.distil import distil, prepare_lesson
from edgeclf.training.network import Network
from float_graphs import Builder
from tiny import SHAPE

CONTRACT = InputContract(height=12, width=10, channels=3)


def uneven(dataset, residual):
    """Trained, then rescaled so that one channel is loud and the float outputs do not change."""
    net = Builder(SHAPE)
    first = net.conv(12, stride=2)
    depthwise = net.conv(12, op=DEPTHWISE)
    if residual:
        net.add("ADD", inputs=(first, depthwise))
    mix = net.conv(16, 1)
    net.dense(4)
    lesson = prepare_lesson(net.graph, dataset.train, CONTRACT, Augment(), 0)
    count = len(dataset.train)
    truth = np.eye(4, dtype=np.float32)[dataset.train.labels] * 6
    lesson = type(lesson)(lesson.images[:count], lesson.labels[:count], truth, CONTRACT, Augment())
    distil(network := Network(net.graph), lesson, Length(200), seed=0)
    graph = network.to_graph()
    gain = np.where(np.arange(12) < 2, 500, 1)
    a, b, c = (graph.layers[i] for i in (first, depthwise, mix))
    return write_graph(
        graph.replacing(
            {
                first: a.with_weights((a.kernel.T * gain).T, a.offsets * gain),
                depthwise: b.with_weights(b.kernel, b.offsets * gain),
                mix: c.with_weights(c.kernel / gain),
            }
        )
    )


@pytest.fixture(scope="module")
def dataset(data):
    return load_dataset(data)


def plain_loss(model, dataset):
    return next(Quantizer(dataset, CONTRACT, 0).attempts(model)).drift.accuracy_loss.points


def test_equalising_repairs_a_model_without_retraining(cli, data, dataset):
    Path("uneven.tflite").write_bytes(model := uneven(dataset, residual=False))
    assert plain_loss(model, dataset) > 3
    result = cli("export", "--int8", "uneven.tflite", "--data", data, "--input-range=0,1", "--json")
    assert "equalised" in json.loads(result.stdout)["quantization"]


def test_a_users_model_is_retrained_only_on_request(cli, data, dataset):
    Path("uneven.tflite").write_bytes(model := uneven(dataset, residual=True))
    assert plain_loss(model, dataset) > 3
    command = "export", "--int8", "uneven.tflite", "--data", data, "--input-range=0,1"
    assert "--qat" in cli(*command, code=1).stdout
    result = cli(*command, "--qat", "--json")
    assert json.loads(result.stdout)["quantization"] == "quantization-aware training"
