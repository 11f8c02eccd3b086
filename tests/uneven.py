"""Depthwise networks whose channel ranges are so uneven that plain int8 ruins them."""

import numpy as np

from edgeclf.compress.int8 import Quantizer
from edgeclf.graph.model import DEPTHWISE, Constant
from edgeclf.graph.write import write_graph
from edgeclf.recipe import Augment
from edgeclf.training.batches import Length
from edgeclf.training.distil import distil
from edgeclf.training.lesson import Lesson
from edgeclf.training.network import Network
from float_graphs import Builder


def uneven(dataset, *, activation, steps=200, loud=500):
    """Trained, then rescaled so that two channels are loud and the float outputs do not change.

    Equalising can undo that through a ReLU, but not through a hard swish.
    """
    contract, train, classes = dataset.contract, dataset.train, len(dataset.classes)
    net = Builder(contract.shape)
    gain = np.where(np.arange(12) < 2, loud, 1).astype(np.float32)
    first = net.conv(12, stride=2)
    depthwise = net.conv(12, op=DEPTHWISE, activation="NONE")
    net.add("ADD", inputs=(first, depthwise))
    louder = net.add("MUL", weights=Constant(gain))
    net.add(activation)
    softer = net.add("MUL", weights=Constant(1 / gain))
    mix = net.conv(16, 1)
    net.dense(classes)
    no_logits = np.zeros((len(train), classes), np.float32)
    lesson = Lesson(train, no_logits, contract, Augment(), teacher=0)
    distil(network := Network(net.graph), lesson, Length(steps), seed=0)
    graph = network.to_graph()
    a, b, c = (graph.layers[i] for i in (first, depthwise, mix))
    rescaled = {
        first: a.with_weights((a.kernel.T * gain).T, a.offsets * gain),
        depthwise: b.with_weights(b.kernel, b.offsets * gain),
        mix: c.with_weights(c.kernel / gain),
    }
    return write_graph(graph.replacing(rescaled).bypassing(softer).bypassing(louder))


def plain_int8(model, dataset):
    return next(Quantizer(dataset, dataset.contract, 0).attempts(model))
