import json
import signal
from pathlib import Path

import numpy as np
import pytest

from edgeclf.bundle import open_bundle
from edgeclf.graph.read import read_graph
from edgeclf.runs import open_run
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.backend import keras
from edgeclf.training.convert import keras_to_tflite
from tiny import CLASSES, SHAPE, write_data


@pytest.fixture
def model(trained):
    return keras.models.load_model(trained.model_file, compile=False)


def behind(model, *layers):
    """`model` after some preprocessing, as a float .tflite."""
    whole = keras.Sequential([keras.Input(SHAPE), *layers, model])
    Path("their.tflite").write_bytes(keras_to_tflite(whole, SHAPE, "their"))
    return "their.tflite"


def test_a_keras_file_is_pruned_against_a_third_of_the_test_split(cli, trained, data):
    result = cli("run", trained.model_file, "--data", data, "--epochs", 1, "--json")
    manifest = open_bundle().manifest
    assert json.loads(result.stdout)["passed"]
    assert manifest.data.images["val"] + manifest.data.images["test"] == 1500
    assert manifest.data.images["val"] == pytest.approx(500, abs=60)
    assert "MAX_POOL_2D" in {layer.op for layer in read_graph(open_bundle().tflite).layers}
    assert open_run(Path("runs/model")).pruned


def test_the_input_range_is_found_and_firmware_still_feeds_pixels(cli, model, data):
    file = behind(model, keras.layers.Rescaling(1 / 255))
    assert "--input-range 0,255" in cli("export", "--int8", file, "--data", data).stderr
    bundle, test = open_bundle(), np.load(data)
    raw = open_runner(bundle.tflite).invoke((test["x_test"].astype(int) - 128).astype(np.int8))
    assert (raw.argmax(axis=1) == test["y_test"]).mean() > 0.97
    assert not Path("runs").exists()


def test_mean_std_and_bgr(cli, model, data):
    mean, std = np.array([0.3, 0.5, 0.7]), np.array([0.1, 0.2, 0.3])
    undo = keras.layers.Conv2D(3, 1)
    undo.build((1, *SHAPE))
    undo.set_weights([np.diag(std)[None, None, :, ::-1], mean[::-1]])
    options = ["--input-range", "0,1", "--mean", "0.3,0.5,0.7", "--std", "0.1,0.2,0.3", "--bgr"]
    result = cli("export", "--int8", behind(model, undo), "--data", data, *options, "--json")
    assert json.loads(result.stdout)["accuracy"] > 0.97


def test_another_class_order_is_named_and_labels_put_it_right(cli, model, data):
    order = [2, 0, 1, 3]
    model.layers[-1].set_weights([w[..., order] for w in model.layers[-1].get_weights()])
    file = behind(model)
    assert "class order" in cli("export", "--int8", file, "--data", data, code=2).stderr
    Path("order.txt").write_text("\n".join(CLASSES[i] for i in order))
    cli("export", "--int8", file, "--data", data, "--labels", "order.txt")
    assert open_bundle().manifest.labels == tuple(CLASSES[i] for i in order)


def test_a_model_near_chance_gives_no_bundle(cli, model, data):
    model.layers[-1].set_weights([w * 0 for w in model.layers[-1].get_weights()])
    assert "near chance" in cli("export", "--int8", behind(model), "--data", data, code=2).stderr
    assert not Path("exported").exists()


def test_one_sigmoid_on_flat_input_with_an_operator_that_graph_lacks(cli):
    arrays = np.load(write_data(Path("two.npz"), ("no", "yes"), (8, 8, 1), 1000, noise=20))
    layers = [keras.layers.Dense(8), keras.layers.PReLU(), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential([keras.Input((64,)), *layers])
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy")
    model.fit(arrays["x_train"].reshape(-1, 64) / 127.5 - 1, arrays["y_train"], epochs=5, verbose=0)
    Path("flat.tflite").write_bytes(keras_to_tflite(model, (64,), "flat"))
    result = cli("run", "flat.tflite", "--data", "two.npz", "--input-range=-1,1")
    assert "cannot slice or retrain PRELU" in result.stderr
    runner = open_runner(open_bundle().tflite)
    assert (runner.input.shape, runner.output.shape) == ((1, 8, 8, 1), (1, 2))


def test_a_quantized_file_is_no_model(cli, shared):
    file = shared / "models" / "fashion-cnn.stock.int8.tflite"
    assert "quantized already" in cli("export", file, "--data", "digits", code=2).stderr


def test_a_converter_abort_is_a_clear_error(cli, trained, data, tmp_path):
    (aborting := tmp_path / "aborts.py").write_text("import os; os.abort()")
    result = cli("export", trained.model_file, "--data", data, "--custom-layers", aborting, code=2)
    assert f"aborted (exit status {-signal.SIGABRT})" in result.stderr


@pytest.mark.parametrize("version", [2, 3])
def test_a_pretrained_network_learns_new_classes(cli, version):
    import tf_keras

    package = tf_keras if version == 2 else keras
    layers = package.layers
    body = package.Sequential(
        [package.Input(SHAPE), layers.Conv2D(8, 3), layers.BatchNormalization(), layers.Flatten()]
    )
    head = package.Sequential([package.Input((640,)), layers.Dense(7), layers.Softmax()])
    package.Sequential([package.Input(SHAPE), body, head]).save("base.h5")
    write_data(Path("new.npz"), ("a", "b", "c"), noise=25, seed=5)
    result = cli("train", "--from", "base.h5", "--data", "new.npz", "--epochs", 2, "--json")
    assert json.loads(result.stdout)["test_accuracy"] > 0.95
    cli("export", "--int8")
    assert open_bundle().manifest.labels == ("a", "b", "c")
