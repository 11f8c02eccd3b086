"""Training's state after each epoch, so that an interrupted run goes on to the same result."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from edgeclf.errors import InputError
from edgeclf.folders import staging
from edgeclf.records import Epoch


class Checkpoint:
    """Restores a compiled model from `path`, if that exists. Early stopping is part of it."""

    def __init__(self, path: Path, model: Any, patience: int | None) -> None:
        self.path, self.model, self.patience = path, model, patience
        model.optimizer.build(model.trainable_variables)
        self.variables = [*model.variables, *model.optimizer.variables]
        self.history: list[Epoch] = []
        self.best: list[Any] = []
        if path.exists():
            with np.load(path) as saved:
                rows, *arrays = saved.values()
            self.history = [Epoch(**dict(zip(Epoch.model_fields, r, strict=True))) for r in rows]
            for variable, array in zip(self.variables, arrays, strict=False):
                variable.assign(array)
            self.best = arrays[len(self.variables) :]

    @property
    def epochs_since_best(self) -> int:
        losses = [epoch.val_loss for epoch in self.history]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0

    @property
    def out_of_patience(self) -> bool:
        return self.epochs_since_best >= (self.patience or math.inf)

    def save(self, logs: dict[str, float]) -> None:
        if not math.isfinite(logs["loss"] + logs["val_loss"]):
            self.path.unlink(missing_ok=True)
            raise InputError("Training diverged: lower the recipe's training.learning_rate.")
        self.history.append(Epoch(**{field: logs[field] for field in Epoch.model_fields}))
        if self.patience and not self.epochs_since_best:
            self.best = self.model.get_weights()
        self.model.stop_training = self.out_of_patience
        rows = [list(epoch.model_dump().values()) for epoch in self.history]
        with staging(self.path) as folder:
            np.savez(folder / "state.npz", rows, *(v.numpy() for v in self.variables), *self.best)
            (folder / "state.npz").replace(self.path)

    def finish(self) -> tuple[Epoch, ...]:
        if self.best:
            self.model.set_weights(self.best)
        self.path.unlink(missing_ok=True)
        return tuple(self.history)
