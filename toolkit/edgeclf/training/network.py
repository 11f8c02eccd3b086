"""A float Graph as differentiable TensorFlow operations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgeclf.graph.model import CONV, DENSE, DEPTHWISE, WEIGHTED, Graph, Layer
from edgeclf.training.backend import tf

_ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "NONE": lambda x: x,
    "RELU": tf.nn.relu,
    "RELU6": tf.nn.relu6,
    "TANH": tf.tanh,
    "LOGISTIC": tf.sigmoid,
    "HARD_SWISH": lambda x: x * tf.nn.relu6(x + 3) / 6,
}


class Network:
    """Variables for a Graph's weights, keyed by layer, with the output channel last.

    A subclass can change what the layers see by overriding the first few methods.
    """

    def __init__(self, graph: Graph) -> None:
        graph.require_supported("Retraining")
        self.graph = graph
        weighted = {i: layer for i, layer in enumerate(graph.layers) if layer.op in WEIGHTED}
        self.kernels = {
            i: tf.Variable(
                np.moveaxis(layer.kernel, 0, -1) if layer.op != DEPTHWISE else layer.kernel
            )
            for i, layer in weighted.items()
        }
        self.biases = {i: tf.Variable(layer.offsets) for i, layer in weighted.items()}
        self.masks: dict[int, Any] = {}
        self.gains: dict[int, Any] = {}

    def kernel(self, index: int) -> Any:
        kernel = self.kernels[index]
        return kernel * self.masks[index] if index in self.masks else kernel

    def biased(self, index: int, x: Any) -> Any:
        return tf.nn.bias_add(x, self.biases[index])

    def activation(self, index: int, x: Any) -> Any:
        return x

    def before_step(self, step: Any) -> None:
        """Called inside each training step."""

    def __call__(self, images: Any) -> Any:
        return self.outputs(images)[-1]

    def outputs(self, images: Any) -> list[Any]:
        """Every layer's output."""
        values = [images]
        for index, layer in enumerate(self.graph.layers[1:], 1):
            x = self.apply(index, layer, [values[i] for i in layer.inputs])
            values.append(self.activation(index, _ACTIVATIONS[layer.activation](x)))
        return values

    def stored(self, index: int) -> tuple[Any, Any]:
        """The kernel and bias that a layer keeps after training."""
        return Network.kernel(self, index), self.biases[index]

    def to_graph(self) -> Graph:
        changes = {}
        for index in self.kernels:
            layer = self.graph.layers[index]
            kernel, bias = (tensor.numpy() for tensor in self.stored(index))
            kernel = kernel if layer.op == DEPTHWISE else np.moveaxis(kernel, -1, 0)
            changes[index] = layer.with_weights(kernel, bias)
        return self.graph.replacing(changes)

    def apply(self, index: int, layer: Layer, inputs: list[Any]) -> Any:
        """One layer's output, before its fused activation."""
        x, op = inputs[0], layer.op
        if op in WEIGHTED:
            return self.biased(index, _weigh(layer, x, tf.cast(self.kernel(index), x.dtype)))
        match op:
            case "ADD" | "MUL":
                other = inputs[1] if len(inputs) > 1 else layer.kernel
                return x + other if op == "ADD" else x * other
            case "MAX_POOL_2D":
                return tf.nn.max_pool2d(x, layer.window, layer.stride, layer.padding)
            case "AVERAGE_POOL_2D" if layer.window == x.shape[1:3] and layer.shape[:2] == (1, 1):
                return tf.reduce_mean(x, (1, 2), keepdims=True)
            case "AVERAGE_POOL_2D":
                return tf.nn.avg_pool2d(x, layer.window, layer.stride, layer.padding)
            case "MEAN" | "REDUCE_MAX":
                reduce = tf.reduce_mean if op == "MEAN" else tf.reduce_max
                return tf.reshape(reduce(x, [axis + 1 for axis in layer.axes]), (-1, *layer.shape))
            case "RESHAPE":
                return tf.reshape(x, (-1, *layer.shape))
            case "PAD":
                return tf.pad(x, ((0, 0), *layer.pads))
            case "CONCATENATION":
                return tf.concat(inputs, layer.axes[0] + 1)
            case "SOFTMAX":
                return tf.nn.softmax(x * layer.alpha)
            case "LEAKY_RELU":
                return tf.nn.leaky_relu(x, layer.alpha)
        return _ACTIVATIONS[op](x)


def _weigh(layer: Layer, x: Any, kernel: Any) -> Any:
    if layer.op == DENSE:
        return tf.reshape(tf.reshape(x, (-1, kernel.shape[0])) @ kernel, (-1, *layer.shape))
    if layer.op == CONV:
        return tf.nn.conv2d(x, kernel, layer.stride, layer.padding, dilations=layer.dilation)
    by_input = tf.reshape(kernel, (*kernel.shape[1:3], x.shape[-1], -1))
    strides = (1, *layer.stride, 1)
    return tf.nn.depthwise_conv2d(x, by_input, strides, layer.padding, dilations=layer.dilation)
