import numpy as np
import onnx
import onnxruntime
import pytest

from edgeclf.contract import InputContract, Scaling
from edgeclf.data.dataset import Split
from edgeclf.data.scaling import to_float
from edgeclf.graph.ends import on_pixels, with_softmax
from edgeclf.graph.model import DENSE
from edgeclf.graph.precision import precision
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from edgeclf.recipe import Augment
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.backend import keras
from edgeclf.training.batches import Length, batches
from edgeclf.training.calibrate import calibrate, deciding_range
from edgeclf.training.convert import keras_to_tflite
from edgeclf.training.network import Network
from edgeclf.training.onnx_export import to_onnx
from edgeclf.training.quantize import quantize
from float_graphs import Builder, inputs_for, random_graph, run

CONTRACT = InputContract(height=12, width=10, channels=3, scaling=Scaling(low=-1))
PIXELS = np.random.default_rng(0).integers(0, 256, (40, 12, 10, 3), np.uint8)


@pytest.mark.parametrize("seed", range(20))
def test_the_trainable_network_is_the_graph(seed):
    graph = random_graph(seed)
    network = Network(graph)
    np.testing.assert_allclose(network(inputs_for(graph)), run(graph), atol=1e-4)
    assert write_graph(network.to_graph()) == write_graph(graph)


def int8_of(graph, softmax=True):
    model, pixels = on_pixels(graph if isinstance(graph, bytes) else write_graph(graph), CONTRACT)
    ranges = calibrate(model, to_float(PIXELS, pixels)).ranges()
    return quantize(with_softmax(model) if softmax else model, ranges, pixels)


@pytest.mark.parametrize("seed", range(12))
def test_int8_files_match_float_and_onnx_runtime_runs_them_in_integers(seed, tmp_path):
    graph = random_graph(seed)
    tflite = int8_of(graph, softmax=seed % 2)
    assert precision(read_graph(tflite)) == "integer-only"
    (path := tmp_path / "model.onnx").write_bytes(to_onnx(tflite, takes_pixels=True))
    wanted, lite, ort = (
        open_runner(model, CONTRACT).probabilities(PIXELS)
        for model in (write_graph(graph), tflite, path)
    )
    assert np.abs(lite - wanted).mean() < 0.01
    assert np.abs(ort - lite).mean() < 0.005

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    kinds = {node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node}
    assert not kinds & {"Conv", "FusedConv", "NhwcFusedConv", "Gemm", "FusedGemm", "MatMul"}
    assert session.get_inputs()[0].type == "tensor(uint8)"
    assert session.get_outputs()[0].type == "tensor(float)"


@pytest.mark.parametrize("kind", ["elu", "gelu", "layernorm", "resize", "residual 1x1"])
def test_layers_that_need_help_are_exported_in_integers(kind, tmp_path):
    keras.utils.set_random_seed(0)
    layers, image = keras.layers, keras.Input((12, 10, 3))
    x = layers.Conv2D(8, 3, activation=kind if kind.endswith("elu") else None)(image)
    if kind == "residual 1x1":
        x = layers.GlobalAveragePooling2D(keepdims=True)(layers.ReLU()(x))
        x = layers.Conv2D(8, 1)(x)
        x = x + layers.BatchNormalization()(layers.Conv2D(8, 1, use_bias=False)(x))
    elif not kind.endswith("elu"):
        x = (layers.Resizing(5, 5) if kind == "resize" else layers.LayerNormalization())(x)
    model = keras.Model(image, layers.Dense(3)(layers.Flatten()(x)))
    exact = keras_to_tflite(model, (12, 10, 3), kind)
    assert bool(read_graph(exact).unsupported) == (kind != "residual 1x1")
    tflite = int8_of(exact)
    assert precision(read_graph(tflite)) == "integer-only"
    (path := tmp_path / "model.onnx").write_bytes(to_onnx(tflite, takes_pixels=True))
    wanted = open_runner(exact, CONTRACT).probabilities(PIXELS)
    for file in (tflite, path):
        assert np.abs(open_runner(file, CONTRACT).probabilities(PIXELS) - wanted).mean() < 0.02


def test_onnx_keeps_the_bias_of_a_dense_layer_that_flattens(tmp_path):
    net = Builder((12, 10, 3))
    net.add(DENSE, (3,), weights=net.values(3, 360), bias=net.values(3, scale=5))
    model = write_graph(net.graph)
    (path := tmp_path / "model.onnx").write_bytes(to_onnx(model, takes_pixels=True))
    got, wanted = (open_runner(each, CONTRACT).outputs(PIXELS) for each in (path, model))
    np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_pixels_brighter_than_any_in_calibration_do_not_wrap():
    net = Builder((12, 10, 3))
    net.dense(2)
    graph = net.graph.replacing(
        {2: net.layers[2].with_weights(np.outer([-1, 1], np.ones(360)) / 36, np.zeros(2))}
    )
    white = np.full((1, 12, 10, 3), 255, np.uint8)
    assert open_runner(int8_of(graph), CONTRACT).probabilities(white)[0, 1] > 0.6


def test_the_logit_range_leaves_out_what_decides_nothing():
    logits = np.array([[40.0, 2, -90], [3, 1, -50]] * 100)
    tail = 6 + np.log(1.5)
    assert deciding_range(logits) == pytest.approx((3 - tail, 2 + tail))


def test_each_epoch_shows_every_image_once_and_shifts_stay_in_bounds():
    images = np.zeros((8, 5, 5, 1), np.uint8)
    images[:, 2, 2] = 255
    chunks = list(
        batches(
            Split(images, np.zeros(8, int)), Augment(shift=1, flip=True), 4, Length(100), seed=0
        )
    )
    inputs, indices, _ = (np.concatenate(part) for part in zip(*chunks, strict=True))
    assert (np.sort(indices.reshape(-1, 8)) == np.arange(8)).all()
    reached = inputs.sum((0, 1))[..., 0] > 0
    assert reached[1:4, 1:4].all() and reached.sum() == 9
    assert (inputs[-10:, :, 2, 2] == 255).all()
