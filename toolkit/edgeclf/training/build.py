"""A recipe's layers as a Keras model."""

from typing import Any

from edgeclf import recipe as specs
from edgeclf.errors import InputError
from edgeclf.training.backend import keras

# Keras's default of 0.99 leaves the averages far from the data after a short run.
_BATCHNORM_MOMENTUM = 0.9
_MAX_PARAMETERS = 200_000_000
_WIDEST_STAGE = 6


def build_model(recipe: specs.Recipe, shape: tuple[int, int, int], classes: int) -> Any:
    x = inputs = keras.Input(shape)
    for number, spec in enumerate(recipe.layers, 1):
        try:
            x = _apply(spec, x)
            if min(x.shape[1:]) < 1:
                raise ValueError("nothing is left")
        except ValueError as error:
            raise InputError(
                f"Layer {number} of {recipe.name} ({spec.type}) does not fit images of "
                f"{shape[0]}x{shape[1]}: change the layer, or give a larger --size."
            ) from error
    head = keras.layers.Dense(classes, activation="softmax", name="classes")
    return keras.Model(inputs, head(_flat(x)))


def _flat(x: Any) -> Any:
    return keras.layers.Flatten()(x) if len(x.shape) > 2 else x


def _apply(spec: specs.LayerSpec, x: Any) -> Any:
    layers = keras.layers
    match spec:
        case specs.Conv():
            kind = layers.Conv2D if spec.type == "conv" else layers.SeparableConv2D
            conv = kind(
                spec.filters, spec.kernel, spec.stride, spec.padding, use_bias=not spec.batchnorm
            )
            return _activated(spec, conv(x))
        case specs.Dense():
            x = _flat(x)
            if x.shape[1] * spec.units > _MAX_PARAMETERS:
                raise InputError(
                    f"A dense layer of {spec.units} units on {x.shape[1]} inputs is over the limit "
                    f"of {_MAX_PARAMETERS:,} weights: give a smaller --size."
                )
            return _activated(spec, layers.Dense(spec.units, use_bias=not spec.batchnorm)(x))
        case specs.Pyramid():
            return _pyramid(spec, x)
        case specs.Pool():
            pool = layers.MaxPooling2D if spec.type == "maxpool" else layers.AveragePooling2D
            return pool(spec.size)(x)
        case specs.Dropout():
            return layers.Dropout(spec.rate)(x)
        case specs.Plain(type="globalpool"):
            return layers.GlobalAveragePooling2D()(x)
        case _:
            return layers.BatchNormalization(momentum=_BATCHNORM_MOMENTUM)(x)


def _activated(spec: specs.Conv | specs.Dense, x: Any) -> Any:
    if spec.batchnorm:
        x = _apply(specs.Plain(type="batchnorm"), x)
    return x if spec.activation == "linear" else keras.layers.Activation(spec.activation)(x)


def _pyramid(spec: specs.Pyramid, x: Any) -> Any:
    def conv(x: Any, filters: int, stride: int) -> Any:
        return _apply(
            specs.Conv(type="conv", filters=filters, stride=stride, padding="same", batchnorm=True),
            x,
        )

    # An image of a few pixels has none to spare before the first features.
    x = conv(x, spec.filters, stride=2 if max(x.shape[1:3]) > 4 * spec.until else 1)
    stage = 1
    while max(x.shape[1:3]) > spec.until or stage == 1:
        stage += 1
        filters = spec.filters * min(stage, _WIDEST_STAGE)
        x = conv(conv(x, filters, stride=2), filters, stride=1)
    return x
