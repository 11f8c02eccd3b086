"""Faults to plant in any int8 bundle, with the exit code and cause that `verify` must give.

Most are sealed with fresh hashes, as a faulty exporter would leave them, so that only the model's
behaviour can give them away. The gate's tests and its benchmark both plant them.
"""

from dataclasses import replace

import numpy as np
import onnx

from edgeclf.bundle import MANIFEST
from edgeclf.graph.model import DENSE, WEIGHTED, Constant, Graph, Quant
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from tiny import seal

FAULTS = {}


def fault(code, cause):
    """With exit code 2 there is no verdict, and `cause` is part of the error."""

    def register(plant):
        FAULTS[plant.__name__] = plant, code, cause
        return plant

    return register


def edit(path, which, change, source=None):
    """Rewrite one layer: `which` is "input", or an index among the layers that have weights."""
    layers = list(read_graph(source or path).layers)
    weighted = [i for i, layer in enumerate(layers) if layer.op in WEIGHTED]
    index = 0 if which == "input" else weighted[which]
    layers[index] = change(layers[index])
    path.write_bytes(write_graph(Graph(tuple(layers))))


def values(layer, kernel=None, bias=None):
    """The layer with functions applied to its stored weights and biases."""

    def changed(constant, change):
        new = change(constant.values).astype(constant.values.dtype) if change else constant.values
        return replace(constant, values=new)

    return replace(layer, weights=changed(layer.weights, kernel), bias=changed(layer.bias, bias))


def swap_classes(layer):
    order = [1, 0, *range(2, layer.shape[-1])]

    def swapped(constant):
        quant = constant.quant
        if quant and len(quant.scale) > 1:
            quant = replace(quant, scale=quant.scale[order])
        return Constant(constant.values[order], quant)

    return replace(layer, weights=swapped(layer.weights), bias=swapped(layer.bias))


def requantized(layer, factor=1, shift=0):
    return replace(layer, quant=Quant(layer.quant.scale * factor, layer.quant.zero_point + shift))


def scrambled(array):
    return np.random.default_rng(0).permutation(array.ravel()).reshape(array.shape)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@fault(1, "class order")
def two_classes_swapped(bundle):
    edit(bundle.tflite, -1, swap_classes)
    seal(bundle)


@fault(1, "class erased")
def one_class_erased(bundle):
    def sink(bias):
        return np.where(np.arange(len(bias)) == 2, -(2**24), bias)

    edit(bundle.tflite, -1, lambda layer: values(layer, bias=sink))
    seal(bundle)


@fault(1, "input range")
def wrong_input_scale(bundle):
    edit(bundle.tflite, "input", lambda layer: requantized(layer, factor=255))
    edit(bundle.tflite, 0, lambda layer: _bias_scaled(layer, 255))
    seal(bundle)


def _bias_scaled(layer, factor):
    """The same real biases, in steps that suit an input scale `factor` times as large."""
    quant = replace(layer.bias.quant, scale=layer.bias.quant.scale * factor)
    return replace(layer, bias=Constant(np.rint(layer.bias.values / factor).astype("i4"), quant))


@fault(1, "input range")
def wrong_input_zero_point(bundle):
    edit(bundle.tflite, "input", lambda layer: requantized(layer, shift=128))
    seal(bundle)


@fault(1, "pruning")
def weights_zeroed(bundle):
    def sparse(kernel):
        return kernel * (np.abs(kernel) > np.quantile(np.abs(kernel), 0.97))

    edit(bundle.tflite, -1, lambda layer: values(layer, sparse))
    seal(bundle)


@fault(1, "quantization")
def outlier_in_calibration(bundle):
    layers = list(read_graph(bundle.tflite).layers)
    index = next(i for i, layer in enumerate(layers) if layer.op in WEIGHTED)
    while True:  # A pool or a reshape keeps its input's scale.
        layers[index] = requantized(layers[index], factor=200)
        index += 1
        if layers[index].op in WEIGHTED:
            break
    layers[index] = _bias_scaled(layers[index], 200)
    bundle.tflite.write_bytes(write_graph(Graph(tuple(layers))))
    seal(bundle)


@fault(1, "different weights")
def weights_scrambled(bundle):
    edit(bundle.tflite, 0, lambda layer: values(layer, scrambled))
    seal(bundle)


@fault(1, "changed file")
def stale_onnx(bundle):
    model = onnx.load(bundle.onnx)
    largest = max(model.graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    weights = onnx.numpy_helper.to_array(largest)
    older = np.where(
        np.random.default_rng(1).random(weights.shape) < 0.4, weights, scrambled(weights)
    )
    largest.CopyFrom(onnx.numpy_helper.from_array(older, largest.name))
    onnx.save(model, bundle.onnx)


@fault(1, "formats differ")
def stale_onnx_sealed(bundle):
    stale_onnx(bundle)
    seal(bundle)


@fault(1, "not int8")
def hybrid_called_int8(bundle):
    def weights_only(layer):
        assert layer.op == DENSE
        scale = np.abs(layer.kernel).max() / 127
        weights = Constant(np.rint(layer.kernel / scale).astype(np.int8), Quant.of(scale))
        return replace(layer, weights=weights)

    edit(bundle.tflite, -1, weights_only, source=bundle.baseline)
    seal(bundle)


@fault(1, "not int8")
def float_called_int8(bundle):
    bundle.tflite.write_bytes(bundle.baseline.read_bytes())
    seal(bundle)


@fault(1, "changed file")
def tflite_truncated(bundle):
    truncate(bundle.tflite)


@fault(2, "damaged")
def tflite_truncated_sealed(bundle):
    truncate(bundle.tflite)
    seal(bundle)


@fault(2, "damaged")
def onnx_truncated_sealed(bundle):
    truncate(bundle.onnx)
    seal(bundle)


@fault(1, "changed file")
def one_weight_changed(bundle):
    first = read_graph(bundle.tflite)
    kernel = next(layer.kernel for layer in first.layers if layer.op in WEIGHTED)
    content = bytearray(bundle.tflite.read_bytes())
    content[content.index(kernel.tobytes())] ^= 1
    bundle.tflite.write_bytes(content)


@fault(1, "changed file")
def onnx_missing(bundle):
    bundle.onnx.unlink()


@fault(1, "changed file")
def labels_reordered_sealed(bundle):
    bundle.labels_file.write_text("\n".join(reversed(bundle.manifest.labels)) + "\n", "utf-8")
    seal(bundle)


@fault(1, "changed file")
def hashes_deleted(bundle):
    seal(bundle, sha256={})


@fault(1, "class order")
def limits_loosened_in_manifest(bundle):
    edit(bundle.tflite, -1, swap_classes)
    seal(bundle, gate={"passed": True, "limits": {"max_drop": 100, "max_class_drop": 100}})


@fault(2, "near chance")
def baseline_at_chance(bundle):
    edit(bundle.baseline, -1, lambda layer: values(layer, np.zeros_like))
    seal(bundle)


@fault(2, MANIFEST)
def manifest_truncated(bundle):
    truncate(bundle.folder / MANIFEST)
