"""A pretrained network under a new head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Dataset
from edgeclf.data.scaling import to_float
from edgeclf.data.splits import stratified_sample
from edgeclf.progress import say
from edgeclf.training.load import load_keras
from edgeclf.training.user_model import UserModel
from edgeclf.verify.scaling import as_options

_AFTER_THE_HEAD = {"Activation", "Softmax", "Reshape", "Flatten", "Dropout"}
_PROBE_IMAGES = 2000
_CLEAR_LEAD = 0.01


def with_new_head(
    source: UserModel, dataset: Dataset, contracts: Sequence[InputContract], seed: int
) -> tuple[Any, Any, InputContract]:
    """The network with a head fitted to its features, its Keras, and the contract that suits it.

    A head that starts out right does not send large gradients into the pretrained weights.
    BatchNorm stays frozen, as a few images would spoil its statistics.
    """
    model, package = load_keras(source)
    package.utils.set_random_seed(seed)
    sides = contracts[0].shape[: len(model.inputs[0].shape) - 1]
    features = _features(model, package)
    if len(features.shape) > 2:
        features = package.layers.GlobalAveragePooling2D(name="edgeclf_pool")(features)
    body = package.Model(model.inputs[0], features)
    train, val = (
        split.take(stratified_sample(split.labels, min(_PROBE_IMAGES, len(split)), 0))
        for split in (dataset.train, dataset.val)
    )
    classes, best = len(dataset.classes), None
    for contract in contracts:
        seen, unseen = (
            body.predict(to_float(s.images, contract).reshape(len(s), *sides), verbose=0)
            for s in (train, val)
        )
        mean, spread = seen.mean(0), seen.std() or 1
        probe = LogisticRegression(C=0.1, max_iter=500).fit((seen - mean) / spread, train.labels)
        score = probe.score((unseen - mean) / spread, val.labels)
        if best is None or score > best[0] + _CLEAR_LEAD:
            # With two classes scikit-learn stores one row, the second's against a first of zeros.
            rows = probe.classes_[-len(probe.coef_) :]
            kernel, bias = np.zeros((len(mean), classes)), np.zeros(classes)
            kernel[:, rows] = probe.coef_.T / spread
            bias[rows] = probe.intercept_ - mean @ kernel[:, rows]
            best = score, contract, [kernel, bias]
    assert best is not None
    score, contract, weights = best
    say(f"The new head alone scores {score:.1%} with {as_options(contract.scaling)}.")

    body.trainable = True
    for layer in body._flatten_layers():
        if isinstance(layer, package.layers.BatchNormalization):
            layer.trainable = False
    image = package.Input(contract.shape)
    head = package.layers.Dense(classes, activation="softmax", name="classes")
    tuned = package.Model(image, head(body(package.layers.Reshape(sides)(image))))
    head.set_weights(weights)
    return tuned, package, contract


def _features(model: Any, package: Any) -> Any:
    """What the model's classifying layer reads, or the output of a model that has none."""
    if len(model.outputs[0].shape) == 2:
        for layer in reversed(model.layers):
            nested = isinstance(layer, package.Model)
            if nested or isinstance(layer, package.layers.Dense | package.layers.Conv2D):
                source = _input_in(model, layer)
                if not nested:
                    return source
                inner = _features(layer, package)
                return (
                    source
                    if inner is layer.inputs[0]
                    else package.Model(layer.inputs[0], inner)(source)
                )
            if type(layer).__name__ not in _AFTER_THE_HEAD:
                break
    return model.outputs[0]


def _input_in(model: Any, layer: Any) -> Any:
    """A layer that has been called several times has an input for each; find this model's."""
    nodes = getattr(model, "_functional", model)._nodes_by_depth.values()
    node = next(node for level in nodes for node in level if node in layer._inbound_nodes)
    inputs = node.input_tensors
    return inputs[0] if isinstance(inputs, list | tuple) else inputs
