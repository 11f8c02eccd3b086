"""The students that a search chooses from."""

import math
from typing import Any

from optuna import Trial

from edgeclf.recipe import Student

Shape = tuple[int, int, int]
SMALL_IMAGE = 32
VERSION = 1
"""Part of a study's name. Raise it when the choices change, which Optuna refuses in one study."""


def suggest(trial: Trial, shape: Shape, families: list[str]) -> Student:
    """A network's proportions. The budget then decides its width."""
    family = trial.suggest_categorical("family", families)
    if family == "pruned":
        return Student(family="pruned", teacher=0.2)
    if family == "mlp":
        return Student(family="mlp", widths=(64,) * trial.suggest_int("layers", 1, 3), teacher=0)
    stages = max(1, halvings(shape) + trial.suggest_int("extra_stages", -1, 1))
    growth = trial.suggest_float("growth", 1.0, 2.0)
    second = 16 * trial.suggest_float("second", 0.8, 2.5)
    stem = trial.suggest_categorical("stem", ["3/1", "3/2", "4/2", "5/2"])
    return Student.model_validate(
        {
            "family": family,
            "widths": [16, *(round(second * growth**stage) for stage in range(stages))],
            "depth": trial.suggest_int("depth", 1, 3),
            "early": trial.suggest_int("early", 0, 1),
            "kernel": int(stem[0]),
            "stride": int(stem[2]),
            "until": trial.suggest_categorical("until", [4, 7, 14]),
            "padding": trial.suggest_categorical("padding", ["valid", "same"]),
            "maxpool": trial.suggest_categorical("maxpool", [False, True]),
            "pool": trial.suggest_categorical("pool", [False, True]),
            "teacher": 0,
        }
    )


def first_guesses(shape: Shape, families: list[str]) -> list[dict[str, Any]]:
    """One of each kind, for the sampler to learn from. The first is the slowest to train."""
    plain = {"family": "strided", "extra_stages": 0, "growth": 1.5, "second": 1.0, "stem": "4/2"}
    plain |= {"depth": 1, "early": 0, "until": 7, "padding": "valid"}
    plain |= {"maxpool": False, "pool": False}
    pooled = plain | {"stem": "5/2", "maxpool": True, "second": 1.4, "growth": 1.1, "pool": True}
    deep = plain | {"depth": 2, "second": 1.5, "until": 4, "padding": "same", "pool": True}
    fine = {"stem": "3/1" if max(shape[:2]) <= SMALL_IMAGE else "3/2", "extra_stages": 1}
    guesses: list[dict[str, Any]] = [
        deep | fine | {"family": "separable", "second": 1.75, "growth": 1.75},
        plain | {"growth": 2.0},
        deep | {"family": "separable", "early": 1, "growth": 2.0},
        pooled | {"extra_stages": -1, "depth": 3, "until": 14},
        plain | {"early": 1, "stem": "3/2", "extra_stages": -1, "second": 1.5},
        deep | fine | {"depth": 1},
        deep | fine | {"family": "residual", "extra_stages": 0, "second": 2.0},
        plain | {"extra_stages": 1, "growth": 1.2, "pool": True},
        pooled | {"early": 1},
        {"family": "pruned"},
        {"family": "mlp", "layers": 2},
    ]
    return [guess for guess in guesses if guess["family"] in families]


def smallest(shape: Shape) -> list[Student]:
    """The cheapest networks in the space: in bytes, and in memory and time."""
    return [
        Student(widths=(4,) * max(2, halvings(shape)), kernel=3, until=4, pool=True),
        Student(family="mlp", widths=(4,)),
    ]


def halvings(shape: Shape) -> int:
    """The stages after a strided first layer that bring the map to about 4 across."""
    return max(1, round(math.log2(max(shape[:2]) / 8)))
