"""What the stock tools make of a run's baseline, each used as its own guide describes."""

import inspect
import logging
from pathlib import Path

import numpy as np

from edgeclf.data.scaling import to_float
from edgeclf.data.splits import stratified_sample
from edgeclf.pipeline.subject import Subject
from edgeclf.runtimes import ort  # noqa: F401 (switches ONNX Runtime's telemetry off)
from edgeclf.runtimes.quiet import quiet
from edgeclf.training.backend import keras, tf
from edgeclf.training.convert import keras_to_tflite
from edgeclf.training.onnx_export import to_onnx

STOCK, SPARSE, STATIC = "stock-int8.tflite", "tfmot-80-int8.tflite", "quantize-static.onnx"
SPARSE_EPOCHS, SPARSE_BATCH = 3, 128


def write_peers(subject: Subject, folder: Path, *, sparse: bool) -> list[Path]:
    train, contract = subject.dataset.train, subject.record.input
    sample = to_float(train.images[stratified_sample(train.labels, 500, 0)], contract)
    model = keras.models.load_model(subject.folder / "model.keras", compile=False)
    with quiet():
        (folder / STOCK).write_bytes(converter_int8(model, sample))
        quantize_static(model, sample, folder / STATIC)
        if sparse:
            pruned = magnitude_pruned(model, to_float(train.images, contract), train.labels)
            (folder / SPARSE).write_bytes(converter_int8(pruned, sample))
    return [folder / name for name in (STOCK, STATIC, *[SPARSE] * sparse)]


def converter_int8(model, sample: np.ndarray) -> bytes:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    traced = tf.function(lambda x: model(x, training=False), autograph=False).get_concrete_function(
        tf.TensorSpec((1, *sample.shape[1:]))
    )
    frozen = convert_variables_to_constants_v2(traced)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in sample)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return converter.convert()


def magnitude_pruned(model, inputs: np.ndarray, labels: np.ndarray):
    """tfmot takes only Keras 2, so the same layers and weights are rebuilt there."""
    import tensorflow_model_optimization as tfmot
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    twin = tf_keras.Sequential([tf_keras.Input(inputs.shape[1:])])
    for layer in model.layers[1:]:
        kind = getattr(tf_keras.layers, type(layer).__name__)
        accepted = inspect.signature(kind).parameters
        config = layer.get_config().items()
        twin.add(kind(**{k: v for k, v in config if k in accepted and not isinstance(v, dict)}))
    twin.set_weights(model.get_weights())
    sparsity = tfmot.sparsity.keras
    end = len(inputs) // SPARSE_BATCH * (SPARSE_EPOCHS - 1)
    wrapped = sparsity.prune_low_magnitude(twin, sparsity.PolynomialDecay(0.5, 0.8, 0, end))
    wrapped.compile("adam", "sparse_categorical_crossentropy")
    callbacks = [sparsity.UpdatePruningStep()]
    wrapped.fit(inputs, labels, SPARSE_BATCH, SPARSE_EPOCHS, verbose=0, callbacks=callbacks)
    return sparsity.strip_pruning(wrapped)


def quantize_static(model, sample: np.ndarray, path: Path) -> None:
    """With uint8 activations, which is ONNX Runtime's fast form on x86."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = ({"input": image[None]} for image in sample)

        def get_next(self):
            return next(self.feeds, None)

    float_model = keras_to_tflite(model, sample.shape[1:], "the baseline")
    source = path.with_name("float.onnx")
    source.write_bytes(to_onnx(float_model, takes_pixels=False))
    logging.disable(logging.WARNING)
    quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
    quantization.quantize_static(
        source, path, Reader(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
