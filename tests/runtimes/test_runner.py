import logging
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tiny
from edgeclf.contract import InputContract, Scaling
from edgeclf.data.dataset import Split
from edgeclf.data.load import load_dataset
from edgeclf.data.scaling import to_float
from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import pack, unpack
from edgeclf.graph.model import DENSE, Constant, Graph, Layer, Quant
from edgeclf.graph.write import write_graph
from edgeclf.runtimes.quiet import quiet
from edgeclf.runtimes.runner import open_runner
from edgeclf.runtimes.trace import trace
from edgeclf.verify.gate import answers

CONTRACT = InputContract(height=12, width=10, channels=3)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """A float graph, its int8 form, some images, and the float graph's probabilities."""
    split = load_dataset(tiny.write_data(tmp_path_factory.mktemp("data") / "data.npz")).train
    inputs = to_float(split.images, CONTRACT)
    graph = tiny.float_graph(inputs, split.labels)
    expected = tiny.activations(graph, inputs[:50])[-1]
    return graph, tiny.quantize(graph, inputs), split.images[:50], expected


@pytest.fixture
def saved(tmp_path):
    def save(content, suffix=".onnx"):
        (path := tmp_path / f"model{suffix}").write_bytes(content)
        return path

    return save


def wrapped(graph, dtype, quant=None):
    """An int8 graph with another type at both ends."""
    ops = ("QUANTIZE", "QUANTIZE" if quant else "DEQUANTIZE")
    layers = [
        replace(graph.input, dtype=dtype, quant=quant),
        replace(graph.input, op=ops[0], inputs=(0,)),
    ]
    layers += [replace(each, inputs=(each.inputs[0] + 1,)) for each in graph.layers[1:]]
    last = Layer(ops[1], (len(layers) - 1,), graph.output.shape, dtype, quant and Quant.of(1 / 256))
    return Graph((*layers, last))


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("form", ["float", "int8", "uint8", "float ends"])
def test_tflite_forms(network, form, logits):
    graph, int8, images, expected = network
    if logits:
        graph, int8 = graph.ending_at(3), int8.ending_at(3)
    model = {"float": graph, "int8": int8, "float ends": wrapped(int8, "float32")}.get(form)
    if model is None:
        model = wrapped(int8, "uint8", Quant.of(1 / 255))
        quant = Quant(int8.output.quant.scale, int8.output.quant.zero_point + 128)
        model = Graph((*model.layers[:-1], replace(model.output, quant=quant)))
    runner = open_runner(write_graph(model), foreign=True)
    assert runner.shape == (12, 10, 3)
    np.testing.assert_allclose(runner.probabilities(images), expected, atol=0.08)


@pytest.mark.parametrize("batch", [1, 8, "free"])
@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize("int8", [False, True])
def test_onnx_forms_on_non_square_colour_images(network, saved, int8, channels_first, batch):
    *graphs, images, expected = network
    runner = open_runner(
        saved(tiny.to_onnx(graphs[int8], channels_first=channels_first, batch=batch))
    )
    assert runner.shape == (12, 10, 3)
    np.testing.assert_allclose(runner.probabilities(images), expected, atol=0.08 if int8 else 1e-4)


def test_onnx_integer_ends_use_their_own_scales(saved):
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "s1", "z1"], ["real"]),
        helper.make_node("QuantizeLinear", ["real", "s2", "z2"], ["q"]),
        helper.make_node("Identity", ["q"], ["y"]),
    ]
    numbers = {"s1": np.float32(0.01), "z1": np.int8(-20), "s2": np.float32(0.02), "z2": np.int8(5)}
    x, y = (helper.make_tensor_value_info(name, TensorProto.INT8, [1, 4]) for name in "xy")
    stored = [numpy_helper.from_array(np.array(value), name) for name, value in numbers.items()]
    graph = helper.make_graph(nodes, "ends", [x], [y], stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    runner = open_runner(saved(model.SerializeToString()), foreign=True)
    image = np.array([0, 51, 102, 255], np.uint8).reshape(1, 2, 2, 1)
    np.testing.assert_allclose(runner.outputs(image), [[0, 0.2, 0.4, 1]], atol=1e-6)


def dense(shape, weights, *after):
    layer = Layer(DENSE, (0,), (len(weights),), weights=Constant(np.array(weights, np.float32)))
    rest = (Layer(op, (1,), layer.shape) for op in after)
    return write_graph(Graph((Layer("INPUT", (), shape), layer, *rest)))


@pytest.mark.parametrize("shape", [(4,), (2, 2), (2, 2, 1)])
def test_flat_and_channelless_inputs(shape):
    runner = open_runner(dense(shape, [[1, 0, 0, 0], [0, 0, 0, 2]]))
    assert runner.shape == (2, 2, 1)
    assert runner.outputs(np.full((1, 2, 2, 1), 255, np.uint8)).tolist() == [[1, 2]]


@pytest.mark.parametrize("after", [(), ("LOGISTIC",)])
def test_one_output_becomes_two_columns(after):
    runner = open_runner(dense((1, 1, 1), [[np.log(2)]], *after))
    images = np.array([0, 255], np.uint8).reshape(2, 1, 1, 1)
    np.testing.assert_allclose(runner.probabilities(images), [[0.5, 0.5], [1 / 3, 2 / 3]], 1e-5)
    assert runner.probabilities(images[:0]).shape == (0, 2)


def test_free_sizes_and_a_fixed_batch_in_tflite():
    image, mean = Layer("INPUT", (), (1, 1, 3)), Layer("MEAN", (0,), (3,), axes=(0, 1))
    model = unpack(write_graph(Graph((image, mean))))
    source, result = model.subgraphs[0].tensors[:2]
    source.shape, source.shapeSignature, result.shape = [4, 1, 1, 3], [4, -1, -1, 3], [4, 3]
    images = np.random.default_rng(0).integers(0, 256, (6, 12, 10, 3), np.uint8)
    outputs = open_runner(pack(model), CONTRACT).outputs(images)
    np.testing.assert_allclose(outputs, images.mean(axis=(1, 2)) / 255, 1e-5)


def test_a_bundles_file_takes_pixels_whatever_its_scaling(network):
    _, int8, images, _ = network
    contract = CONTRACT.model_copy(update={"scaling": Scaling(low=-9, high=3, bgr=True)})
    fed = open_runner(write_graph(int8), contract).encode(images)
    assert fed.dtype == np.int8
    assert (fed == images.astype(int) - 128).all()


def test_pixels_brighter_than_calibration_saturate(network):
    graph, _, images, _ = network
    dim = tiny.quantize(graph, to_float(images // 2, CONTRACT), Scaling(high=0.5))
    fed = open_runner(write_graph(dim), CONTRACT, foreign=True).encode(images)
    assert (fed == np.minimum(2 * images.astype(int), 255) - 128).all()


def test_ties_go_to_the_lowest_index():
    split = Split(np.array([0, 255], np.uint8).reshape(2, 1, 1, 1), np.zeros(2, int))
    found = answers("m", open_runner(dense((1, 1, 1), [[0], [1], [1]])), split, "abc")
    assert (found.predicted.tolist(), found.ties) == ([0, 1], 2)


def test_nan_and_the_wrong_size_are_refused(network):
    with pytest.raises(InputError, match="NaN"):
        open_runner(dense((1, 1, 1), [[np.nan], [1]], "TANH")).outputs(
            np.ones((1, 1, 1, 1), np.uint8)
        )
    with pytest.raises(InputError, match="not 10×12×3 images"):
        open_runner(write_graph(network[0]), InputContract(height=10, width=12, channels=3))


def test_onnx_threads_do_not_spin_or_report(network, saved):
    options = open_runner(saved(tiny.to_onnx(network[0])), threads=2).session.get_session_options()
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize("in_a_node", [False, True])
def test_onnx_may_not_read_other_files(network, tmp_path, monkeypatch, in_a_node):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(tiny.to_onnx(network[0]))
    while in_a_node and model.graph.initializer:
        tensor = model.graph.initializer.pop()
        model.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, convert_attribute=True, location="weights")
    with pytest.raises(InputError, match="other files"):
        open_runner(path)


def test_trace_gives_every_activation_in_real_units(network):
    graph, int8, images, expected = network
    inputs = to_float(images[:3], CONTRACT)
    for exact, rough, want in zip(
        trace(write_graph(graph), inputs), trace(write_graph(int8), inputs), expected, strict=False
    ):
        assert sorted(exact) == sorted(rough) == [0, 1, 2, 3, 4]
        np.testing.assert_allclose(exact[2][0, 0, 0], exact[1][0, :2, :2].max(axis=(0, 1)))
        np.testing.assert_allclose(rough[1], exact[1], atol=0.2)
        np.testing.assert_allclose(exact[4][0], want, atol=1e-5)


def test_quiet_silences_native_output_unless_verbose(capfd, caplog):
    caplog.set_level(logging.WARNING, "edgeclf")
    with pytest.raises(KeyError), quiet():
        os.write(2, b"hidden")
        raise KeyError
    caplog.set_level(logging.DEBUG, "edgeclf")
    with quiet():
        os.write(2, b"shown")
    assert capfd.readouterr().err == "shown"
