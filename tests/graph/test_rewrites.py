import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeclf.contract import InputContract, Scaling
from edgeclf.graph.ends import as_logits, on_pixels, with_softmax
from edgeclf.graph.equalise import equalise
from edgeclf.graph.lean import lean
from edgeclf.graph.model import CONV, DENSE, DEPTHWISE, Constant
from edgeclf.graph.read import read_graph
from edgeclf.graph.simplify import simplify, stride_pools
from edgeclf.graph.write import write_graph
from edgeclf.runtimes.runner import open_runner
from float_graphs import Builder, inputs_for, random_graph, run
from tiny import activations

SEEDS = st.integers(0, 10**6)
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 12, 10, 3), np.uint8)


def ops(graph):
    return [layer.op for layer in graph.layers[1:]]


def contract(**scaling):
    return InputContract(height=12, width=10, channels=3, scaling=Scaling(**scaling))


@settings(max_examples=100)
@given(SEEDS)
def test_writing_reading_and_simplifying_change_no_output(seed):
    graph = random_graph(seed)
    again = simplify(read_graph(lean(write_graph(graph))))
    np.testing.assert_allclose(run(again), run(graph), atol=1e-4)


def test_batchnorm_after_relu_folds_exactly_unless_padding_follows():
    net = Builder((8, 8, 1))
    net.conv(4), net.batchnorm(), net.conv(4), net.batchnorm(), net.pool(), net.dense(2)
    assert ops(simplify(net.graph)) == [CONV, "MUL", "ADD", CONV, "MAX_POOL_2D", "RESHAPE", DENSE]
    assert not {"MUL", "ADD"} & set(ops(simplify(net.graph, border_error=math.inf)))


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
def test_a_strided_convolution_gives_the_mean_of_the_pool_it_replaces(padding):
    net = Builder((12, 10, 3))
    net.conv(4, padding=padding, activation="NONE"), net.pool("AVERAGE_POOL_2D")
    strided = stride_pools(net.graph)
    assert ops(strided) == [CONV]
    np.testing.assert_allclose(run(strided), run(net.graph), atol=1e-5)


@settings(max_examples=100)
@given(SEEDS)
def test_equalising_changes_no_output(seed):
    graph = random_graph(seed)
    seen = activations(graph, inputs_for(graph))
    peaks = {i: np.abs(x).reshape(-1, x.shape[-1]).max(0) for i, x in enumerate(seen)}
    np.testing.assert_allclose(run(equalise(graph, peaks)), run(graph), atol=1e-4)


@pytest.mark.parametrize("first", [{"padding": "VALID"}, {}, {"op": DEPTHWISE}])
@pytest.mark.parametrize(
    "scaling",
    [
        {},
        {"high": 255},
        {"low": -1},
        {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
        {"high": 255, "mean": (103.9, 116.8, 123.7), "bgr": True},
    ],
)
def test_any_scaling_becomes_plain_pixels(scaling, first):
    net = Builder((12, 10, 3))
    net.conv(6, **first), net.dense(3)
    model = write_graph(net.graph)
    rewritten, pixels = on_pixels(model, contract(**scaling))
    wanted = open_runner(model, contract(**scaling)).outputs(PIXELS)
    assert pixels.scaling.high - pixels.scaling.low == pytest.approx(1)
    assert not pixels.scaling.bgr
    got = open_runner(rewritten, pixels).outputs(PIXELS)
    np.testing.assert_allclose(got, wanted, atol=0.005 * np.abs(wanted).max())


def test_rescaling_inside_a_model_costs_no_operator():
    net = Builder((12, 10, 3))
    net.add("MUL", weights=Constant(np.float32([1 / 127.5])))
    net.add("ADD", weights=Constant(np.float32([-1])))
    net.conv(4), net.dense(3)
    rewritten, _ = on_pixels(write_graph(net.graph), contract(high=255))
    assert ops(read_graph(rewritten)) == [CONV, "RESHAPE", DENSE]


def test_one_sigmoid_becomes_two_probabilities():
    net = Builder((12, 10, 3))
    net.dense(1), net.add("LOGISTIC")
    model = write_graph(net.graph)
    both = with_softmax(as_logits(model))
    assert ops(read_graph(both)) == ["RESHAPE", DENSE, "SOFTMAX"]
    second = open_runner(model, contract()).outputs(PIXELS)
    got = open_runner(both, contract()).outputs(PIXELS)
    np.testing.assert_allclose(got, np.hstack([1 - second, second]), atol=1e-6)


def test_rewriting_real_models_keeps_their_outputs_and_sheds_bytes(shared):
    for path in sorted((shared / "models").glob("*.tflite")):
        original = open_runner(path)
        images = np.random.default_rng(0).integers(0, 256, (3, *original.shape), np.uint8)
        slim = lean(write_graph(read_graph(path)))
        assert len(slim) < path.stat().st_size
        np.testing.assert_array_equal(open_runner(slim).outputs(images), original.outputs(images))
