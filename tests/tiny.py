"""A small real bundle, made in a fraction of a second without TensorFlow or training.

`make_bundle(folder)` writes `folder/data.npz` and `folder/exported/tiny/`. The network is
Conv, MaxPool, Dense and Softmax on 12×10 colour images of four classes, and gets a few wrong.
"""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edgeclf.bundle import MANIFEST, Bundle, Manifest, sha256
from edgeclf.contract import InputContract, Scaling, SplitPlan
from edgeclf.data.load import load_dataset
from edgeclf.data.provenance import data_record
from edgeclf.data.scaling import to_float
from edgeclf.graph.model import CONV, DENSE, Constant, Graph, Layer, Quant
from edgeclf.graph.write import write_graph
from edgeclf.records import write_record
from edgeclf.runtimes.trace import trace

CLASSES = ("cat", "dog", "T-shirt/top", "ankle boot")
SHAPE = (12, 10, 3)


def write_data(path, classes=CLASSES, shape=SHAPE, train=600, test=400, noise=45, seed=0):
    """Noisy copies of one pattern a class, as an NPZ that names its classes."""
    rng = np.random.default_rng(seed)
    patterns = rng.uniform(100, 156, (len(classes), *shape))
    arrays = {"classes": np.array(classes)}
    for split, count in (("train", train), ("test", test)):
        labels = rng.permutation(np.arange(count) % len(classes))
        images = patterns[labels] + rng.normal(0, noise, (count, *shape))
        arrays |= {f"x_{split}": images.clip(0, 255).astype(np.uint8), f"y_{split}": labels}
    np.savez(path, **arrays)
    return path


def activations(graph, inputs):
    """Each layer's outputs for all the inputs."""
    rows = list(trace(write_graph(graph), inputs))
    return [np.concatenate([row[i] for row in rows]) for i in range(len(graph.layers))]


def float_graph(inputs, labels, seed=0):
    """A random convolution, under a linear discriminant that is solved in closed form."""
    rng, (height, width, channels) = np.random.default_rng(seed), inputs.shape[1:]
    kernel = rng.normal(0, 0.3 / inputs.std(), (16, 3, 3, channels)).astype(np.float32)
    bias = Constant((1 - kernel.sum(axis=(1, 2, 3)) * inputs.mean()).astype(np.float32))
    size, pooled = (height - 2, width - 2, 16), (height // 2 - 1, width // 2 - 1, 16)
    layers = (
        Layer("INPUT", (), inputs.shape[1:]),
        Layer(CONV, (0,), size, weights=Constant(kernel), bias=bias, activation="RELU"),
        Layer("MAX_POOL_2D", (1,), pooled, stride=(2, 2), window=(2, 2)),
    )
    features = activations(Graph(layers), inputs)[-1].reshape(len(inputs), -1)
    means = np.stack([features[labels == label].mean(axis=0) for label in np.unique(labels)])
    middle, variance = means.mean(axis=0), (features - means[labels]).var()
    weights = (means - middle) / variance
    offsets = -(weights * (means + middle)).sum(axis=1) / 2
    dense = Layer(DENSE, (2,), (len(means),), weights=Constant(weights), bias=Constant(offsets))
    return Graph((*layers, dense, Layer("SOFTMAX", (3,), (len(means),))))


def quantize(graph, inputs, scaling=Scaling()):  # noqa: B008 (frozen)
    """Post-training int8, whose input is `pixel - 128` for a range with no mean or std."""
    step = (scaling.high - scaling.low) / 255
    layers = [replace(graph.input, dtype="int8", quant=_quant(step, scaling.low))]
    for layer, seen in zip(graph.layers[1:], activations(graph, inputs)[1:], strict=True):
        source, low = layers[layer.inputs[0]].quant, min(seen.min(), 0)
        fitted = _quant((seen.max() - low) / 255, low)
        quant = {"MAX_POOL_2D": source, "SOFTMAX": Quant.of(1 / 256, -128)}.get(layer.op, fitted)
        if layer.weights:
            scale = np.abs(layer.kernel).max() / 127
            both = source.scale * scale
            weights = Constant(np.rint(layer.kernel / scale).astype(np.int8), Quant.of(scale))
            bias = Constant(np.rint(layer.bias.values / both).astype(np.int32), Quant.of(both))
            layer = replace(layer, weights=weights, bias=bias)
        layers.append(replace(layer, dtype="int8", quant=quant))
    return Graph(tuple(layers))


def _quant(scale, low):
    return Quant.of(scale, min(round(-low / scale), 255) - 128)


def to_onnx(graph, *, channels_first=False, batch=1):
    """The ONNX twin of a graph from this module: QDQ with uint8 input if it is quantized."""
    nodes, stored = [], []

    def node(op, *operands, **attributes):
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                stored.append(numpy_helper.from_array(np.asarray(operand), f"c{len(stored)}"))
                operand = stored[-1].name
            names.append(operand)
        nodes.append(helper.make_node(op, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def pair(quant):
        return quant.scale[0], np.uint8(quant.zero_point[0] + 128)

    def real(constant, *axes):
        values, quant = constant.values.transpose(*axes), constant.quant
        zero = values.dtype.type(0)
        return node("DequantizeLinear", values, quant.scale[0], zero) if quant else values

    x = "image" if channels_first else node("Transpose", "image", perm=[0, 3, 1, 2])
    x = node("DequantizeLinear", x, *pair(graph.input.quant)) if graph.input.quant else x
    for layer in graph.layers[1:]:
        if layer.op == CONV:
            x = node("Relu", node("Conv", x, real(layer.weights, 0, 3, 1, 2), real(layer.bias, 0)))
        elif layer.op == DENSE:
            x = node("Flatten", node("Transpose", x, perm=[0, 2, 3, 1]))
            x = node("Gemm", x, real(layer.weights, 1, 0), real(layer.bias, 0))
        elif layer.op == "SOFTMAX":
            x = node("Softmax", x)
        else:
            x = node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
        if layer.quant and layer.op != "SOFTMAX":
            quant = pair(layer.quant)
            x = node("DequantizeLinear", node("QuantizeLinear", x, *quant), *quant)
    height, width, channels = shape = graph.input.shape
    shape = (channels, height, width) if channels_first else shape
    kind = TensorProto.UINT8 if graph.input.quant else TensorProto.FLOAT
    image = helper.make_tensor_value_info("image", kind, [batch, *shape])
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, [batch, *graph.output.shape])
    network = helper.make_graph(nodes, "tiny", [image], [scores], stored)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(network, opset_imports=opsets, ir_version=8).SerializeToString()


def seal(bundle, **changes):
    """Write the manifest, with `changes` and the hashes of the files as they are now."""
    hashes = {path.name: sha256(path) for path in bundle.files}
    manifest = bundle.manifest.model_copy(update={"sha256": hashes} | changes)
    write_record(manifest, bundle.folder / MANIFEST)
    return Bundle(bundle.folder, manifest)


def make_bundle(folder, name="tiny", *, int8=True, logits=False, scaling=Scaling(), seed=0, **data):  # noqa: B008
    """`data` goes to `write_data`, unless `folder/data.npz` exists. `seed` picks the network."""
    home, source = folder / "exported" / name, folder / "data.npz"
    home.mkdir(parents=True)
    dataset = load_dataset(source if source.exists() else write_data(source, **data))
    height, width, channels = dataset.train.images.shape[1:]
    manifest = Manifest(
        name=name,
        labels=dataset.classes,
        input=InputContract(height=height, width=width, channels=channels, scaling=scaling),
        data=data_record(dataset, SplitPlan(), home),
        seed=seed,
        precision="int8" if int8 else "float",
        outputs="logits" if logits else "probabilities",
    )
    bundle, inputs = Bundle(home, manifest), to_float(dataset.train.images, manifest.input)
    baseline = float_graph(inputs, dataset.train.labels, seed)
    graph = baseline.ending_at(3) if logits else baseline
    graph = quantize(graph, inputs, scaling) if int8 else graph
    bundle.baseline.write_bytes(write_graph(baseline))
    bundle.tflite.write_bytes(write_graph(graph))
    bundle.onnx.write_bytes(to_onnx(graph))
    bundle.labels_file.write_text("\n".join(dataset.classes) + "\n", encoding="utf-8")
    return seal(bundle)
