"""Models as users save them, converted in this process; the pipeline's tests use the child."""

import importlib
import re
import shutil

import h5py
import numpy as np
import pytest

from edgeclf.contract import InputContract
from edgeclf.data.scaling import to_float
from edgeclf.errors import InputError
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.backend import keras, tf
from edgeclf.training.load import convert
from edgeclf.training.user_model import UserModel, float_tflite

CONTRACT = InputContract(height=12, width=10, channels=3)
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 12, 10, 3), np.uint8)


@pytest.fixture(params=[2, 3], ids=["keras2", "keras3"])
def package(request):
    return importlib.import_module("tf_keras") if request.param == 2 else keras


def nested(package, shape=(12, 10, 3), augment=True):
    layers = package.layers
    inner = package.Sequential(
        [package.Input(shape), layers.SeparableConv2D(4, 3), layers.BatchNormalization()]
    )
    x = image = package.Input(shape)
    for layer in (
        *[layers.RandomFlip(), layers.RandomRotation(0.1)] * augment,
        layers.Rescaling(2, -1),
        layers.Normalization(mean=[0.1, 0.2, 0.3], variance=[1, 2, 3]),
        inner,
        layers.GlobalAveragePooling2D(),
        layers.Dropout(0.5),
        layers.Dense(3),
    ):
        x = layer(x)
    return package.Model(image, x)


def assert_converts(source, model):
    got = open_runner(convert(source), CONTRACT).outputs(PIXELS)
    np.testing.assert_allclose(got, model(to_float(PIXELS, CONTRACT), training=False), atol=1e-5)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_nested_model_with_preprocessing_converts(package, suffix, tmp_path):
    (model := nested(package)).save(str(path := tmp_path / f"model{suffix}"))
    assert_converts(UserModel(path), model)


def test_the_content_and_not_the_suffix_picks_the_loader(package, tmp_path):
    (model := nested(package)).save(str(tmp_path / "model.h5"))
    assert_converts(UserModel(shutil.copy(tmp_path / "model.h5", tmp_path / "old.KERAS")), model)


def test_a_saved_model_converts(package, tmp_path):
    model = nested(package, augment=package is not keras)
    (model.export if package is keras else model.save)(str(tmp_path))
    assert_converts(UserModel(tmp_path), model)


def test_a_saved_model_that_still_augments_is_refused(tmp_path):
    nested(keras).export(str(tmp_path))
    with pytest.raises(InputError, match=r"augmentation.*Give the .keras file"):
        convert(UserModel(tmp_path))


def test_a_free_input_size_is_asked_for(tmp_path):
    (model := nested(keras, (None, None, 3))).save(path := tmp_path / "any.keras")
    with pytest.raises(InputError, match="any size; choose one with --size"):
        convert(UserModel(path))
    assert_converts(UserModel(path, size=(12, 10)), model)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_pruning_wrappers_come_off(suffix, tmp_path):
    import tensorflow_model_optimization as tfmot
    import tf_keras

    layers = tf_keras.layers
    plain = tf_keras.Sequential(
        [tf_keras.Input((12, 10, 3)), layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(3)]
    )
    wrapped = tfmot.sparsity.keras.prune_low_magnitude(plain)
    wrapped.save(str(path := tmp_path / f"wrapped{suffix}"))
    assert_converts(UserModel(path), wrapped)


def test_keras_2_arithmetic_is_not_code(tmp_path):
    import tf_keras

    image = tf_keras.Input((12, 10, 3))
    model = tf_keras.Model(image, tf.reduce_mean(image / 2 - 1, (1, 2)))
    model.save(str(path := tmp_path / "ops.h5"))
    assert_converts(UserModel(path), model)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_lambda_runs_only_on_request(package, suffix, tmp_path):
    layers = package.layers
    doubler = layers.Lambda(lambda x: x * 2, output_shape=(12, 10, 3), name="doubler")
    model = package.Sequential([package.Input((12, 10, 3)), doubler, layers.GlobalMaxPool2D()])
    model.save(str(path := tmp_path / f"code{suffix}"))
    with pytest.raises(InputError, match=r"(?s)doubler \(Lambda\).*--allow-code"):
        convert(UserModel(path))
    assert_converts(UserModel(path, allow_code=True), model)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_custom_layer_is_named_and_can_be_supplied(package, suffix, tmp_path):
    (code := tmp_path / "mine.py").write_text(
        f"import {package.__name__} as k\n"
        "class Triple(k.layers.Layer):\n    def call(self, x):\n        return 3 * x\n"
    )
    exec(code.read_text(), names := {"__name__": "__main__"})
    layers = [names["Triple"](name="thrice"), package.layers.GlobalAveragePooling2D()]
    model = package.Sequential([package.Input((12, 10, 3)), *layers])
    model.save(str(path := tmp_path / f"custom{suffix}"))
    with pytest.raises(InputError, match=r"(?s)thrice \(Triple\).*--custom-layers"):
        convert(UserModel(path))
    assert_converts(UserModel(path, custom_layers=code), model)


def test_a_saved_model_that_writes_a_file_is_refused(tmp_path):
    module, trace = tf.Module(), tmp_path / "trace"

    @tf.function(input_signature=[tf.TensorSpec((1, 12, 10, 3))], autograph=False)
    def serve(x):
        tf.io.write_file(str(trace), "ran")
        return tf.reduce_mean(x, (1, 2))

    tf.saved_model.save(module, str(tmp_path / "model"), signatures=serve)
    with pytest.raises(InputError, match=r"holds code.*WriteFile"):
        convert(UserModel(tmp_path / "model"))
    assert not trace.exists()


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_truncated_file_is_named(suffix, tmp_path):
    nested(keras).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"cut{suffix} is damaged"):
        convert(UserModel(path))


def test_weights_alone_are_explained(tmp_path):
    nested(keras).save_weights(path := tmp_path / "only.weights.h5")
    with pytest.raises(InputError, match="weights but no network"):
        convert(UserModel(path))


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_file_with_flipped_bytes_is_named(suffix, tmp_path):
    model = keras.Sequential(
        [keras.Input((4, 4, 1)), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    model.save(path := tmp_path / f"damaged{suffix}")
    random, whole = np.random.default_rng(0), path.read_bytes()
    content = np.frombuffer(whole, np.uint8).copy()
    content[random.integers(len(content), size=40)] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"damaged{suffix}"):
        float_tflite(UserModel(path))


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_damaged_model_converts_or_is_named(suffix, tmp_path, damage):
    nested(keras, augment=False).save(path := tmp_path / f"damaged{suffix}")
    for _ in damage(path, 5):
        try:
            assert open_runner(float_tflite(UserModel(path))).output.shape[0] == 1
        except InputError as error:
            assert path.name in str(error)


def huge_weights(file, outside):
    file.create_dataset("model_weights/extra", (2**20, 2**20), "f4")


def huge_layer(file, outside):
    file.attrs["model_config"] = re.sub('"units": ', '"units": 999999', file.attrs["model_config"])


def huge_input(file, outside):
    file.attrs["model_config"] = file.attrs["model_config"].replace("12, 10,", "120000, 100000,")


def stored_outside(file, outside):
    file.create_dataset("model_weights/extra", (4,), "f4", external=[(str(outside), 0, 16)])


def linked_outside(file, outside):
    file["model_weights/extra"] = h5py.ExternalLink(outside, "/")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (huge_weights, "claims 4,398,046,5"),
        (huge_layer, "claims a layer of 9,999,99"),
        (huge_input, "claims an input of 36,000,000,000"),
        (stored_outside, "in another file"),
        (linked_outside, "in another file"),
    ],
)
def test_what_a_file_only_claims_to_hold_is_refused(package, tmp_path, change, message):
    nested(package, augment=False).save(path := tmp_path / "claims.h5")
    with h5py.File(path, "r+") as file:
        change(file, tmp_path / "outside")
    with pytest.raises(InputError, match=f"claims.h5 .*{message}"):
        float_tflite(UserModel(path))
