"""Keras models and TensorFlow functions as float TFLite."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import unpack
from edgeclf.runtimes.quiet import quiet
from edgeclf.runtimes.trace import trace
from edgeclf.training.backend import tf

_TOLERANCE = 1e-3


def to_tflite(forward: Callable[[Any], Any], shape: tuple[int, ...], name: str) -> bytes:
    """Convert `forward` at batch 1, and check that the file computes what it does."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    with quiet(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = tf.function(forward, autograph=False).get_concrete_function(
            tf.TensorSpec((1, *shape), name="input")
        )
        try:
            frozen = convert_variables_to_constants_v2(traced)
            model: bytes = tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert()
        except Exception as error:
            raise InputError(f"The TFLite converter rejects {name}: {_cause(error)}") from error
    _check(model, traced, shape, name)
    return model


def keras_to_tflite(model: Any, shape: tuple[int, ...], name: str) -> bytes:
    return to_tflite(lambda x: model(x, training=False), shape, name)


def _cause(error: Exception) -> str:
    if "AssignVariableOp" in str(error):
        return (
            "it changes its own state as it runs, as augmentation does in a SavedModel from "
            "Keras 3. Give the .keras file instead."
        )
    lines = [line for line in str(error).splitlines() if line.strip()]
    named = [line for line in lines if line.startswith("TF Select ops:")]
    if named:
        return f"TFLite has no {named[0].partition(':')[2].strip()} operator."
    return lines[0][:200] if lines else type(error).__name__


def _check(model: bytes, forward: Any, shape: tuple[int, ...], name: str) -> None:
    outputs = unpack(model).subgraphs[0].outputs
    if len(outputs) != 1:
        raise InputError(f"{name} has {len(outputs)} outputs; a classifier has one.")
    probes = np.random.default_rng(0).random((8, *shape), np.float32)
    for probe, tensors in zip(probes, trace(model, probes), strict=True):
        expected = tf.nest.flatten(forward(tf.constant(probe[None])))[0].numpy().ravel()
        error = np.abs(tensors[int(outputs[0])].ravel() - expected).max()
        if not error <= _TOLERANCE * max(1, np.abs(expected).max()):
            raise InputError(
                f"{name} gives other scores as float TFLite (by {error:.2g}): its weights are "
                "not finite, or a layer is random at inference."
            )
