"""Train a Keras model by a recipe's settings."""

import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Dataset
from edgeclf.data.scaling import to_float
from edgeclf.errors import InputError
from edgeclf.progress import progress, say
from edgeclf.recipe import Recipe, Training
from edgeclf.records import Epoch
from edgeclf.training.backend import keras, tf
from edgeclf.training.batches import Length, batches
from edgeclf.training.checkpoint import Checkpoint
from edgeclf.training.optimizer import KerasMuon

_STEPS_PER_CALL = 32
_WARM_UP = 0.1


def seed_everything(seed: int) -> None:
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()


def fit(
    model: Any,
    recipe: Recipe,
    dataset: Dataset,
    contract: InputContract,
    seed: int,
    home: Path,
    logs: Path | None = None,
    package: Any = keras,
) -> tuple[Epoch, ...]:
    """Train `model` in place, with a checkpoint in the folder `home` until it is done.

    `logs` is a folder for TensorBoard, and `package` is the model's Keras.
    """
    settings, train, val = recipe.training, dataset.train, dataset.val
    size = min(settings.batch_size, len(train))
    per_epoch = math.ceil(len(train) / size)
    epochs = max(settings.epochs, math.ceil(settings.min_steps / per_epoch))
    steps = epochs * per_epoch

    counts = np.bincount(train.labels, minlength=len(dataset.classes))
    weights = len(train) / len(counts) / counts.clip(1) if settings.balance else counts**0
    sample_weights = weights.astype(np.float32)[train.labels]
    chunks = (
        (to_float(images, contract), indices)
        for images, indices, _ in batches(train, recipe.augment, size, Length(steps), seed)
    )

    def next_chunk(_: Any) -> tuple[Any, Any, Any]:
        inputs, indices = tf.numpy_function(lambda: next(chunks), [], (tf.float32, tf.int64))
        inputs.set_shape((None, size, *contract.shape))
        indices.set_shape((None, size))
        return inputs, tf.gather(train.labels, indices), tf.gather(sample_weights, indices)

    # Not from_generator, which retunes malloc for the whole process and slows every later step.
    stream = tf.data.Dataset.counter().map(next_chunk)
    # A divisor, or Keras would take the last call's surplus steps from the next epoch.
    per_call = max(n for n in range(1, _STEPS_PER_CALL + 1) if per_epoch % n == 0)
    model.compile(
        _optimizer(settings, steps, package.optimizers),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
        jit_compile=False,
        steps_per_execution=per_call,
    )
    job = hashlib.sha256(repr((recipe, contract, seed)).encode())
    for array in (train.images, train.labels, val.images, *model.get_weights()):
        job.update(np.ascontiguousarray(array).data)
    state = Checkpoint(home / f".edgeclf-{job.hexdigest()[:16]}.npz", model, settings.patience)
    if done := len(state.history):
        say(f"Resuming after epoch {done}.")
    callbacks = [package.callbacks.TensorBoard(str(logs), write_graph=False)] if logs else []
    with progress(f"Training {recipe.name}", steps - done * per_epoch) as advance:

        def after_epoch(epoch: int, logs: dict[str, float]) -> None:
            state.save(logs)
            advance(0, f"epoch {epoch + 1}, validation {logs['val_accuracy']:.2%}")

        callbacks.append(
            package.callbacks.LambdaCallback(
                on_train_batch_end=lambda batch, logs: advance(per_call), on_epoch_end=after_epoch
            )
        )
        if done < epochs and not state.out_of_patience:
            model.fit(
                stream.unbatch().skip(done * per_epoch),
                initial_epoch=done,
                epochs=epochs,
                steps_per_epoch=per_epoch,
                validation_data=(to_float(val.images, contract), val.labels),
                validation_batch_size=256,
                callbacks=callbacks,
                shuffle=False,
                verbose=0,
            )
    if settings.optimizer == "muon":  # The saved model must open without edgeclf.
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        model.optimizer.build(model.trainable_variables)
    return state.finish()


def _optimizer(settings: Training, steps: int, optimizers: Any) -> Any:
    kind, default_rate = {
        "adam": (optimizers.Adam, 0.001),
        "adamw": (optimizers.AdamW, 0.001),
        "sgd": (optimizers.SGD, 0.01),
        "rmsprop": (optimizers.RMSprop, 0.001),
        "muon": (KerasMuon, 0.08),
    }[settings.optimizer]
    if kind is KerasMuon and optimizers is not keras.optimizers:
        raise InputError('training.optimizer = "muon" needs a Keras 3 model; use adamw.')
    rate: Any = settings.learning_rate or default_rate
    schedules = optimizers.schedules
    if settings.schedule == "cosine":
        warm = int(steps * _WARM_UP)
        rate = schedules.CosineDecay(0.0, steps - warm, warmup_target=rate, warmup_steps=warm)
    elif settings.schedule == "step":
        rate = schedules.PiecewiseConstantDecay(
            [steps // 2, steps * 3 // 4], [rate, rate / 10, rate / 100]
        )
    if settings.weight_decay or settings.optimizer == "adamw":
        return kind(rate, weight_decay=settings.weight_decay)
    return kind(rate)
