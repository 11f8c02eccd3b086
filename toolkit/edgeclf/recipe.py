"""A recipe: a network and how to train it, as TOML."""

import difflib
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from edgeclf.contract import SplitPlan, Value
from edgeclf.errors import InputError, describe

_BUILT_IN = Path(__file__).parent / "recipes"

Count = Annotated[int, Field(gt=0, le=2**16)]
Activation = Literal["relu", "relu6", "tanh", "sigmoid", "linear"]


class _Table(Value):
    """A misspelt key is told its nearest match."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table.keys() - cls.model_fields.keys():
            near = difflib.get_close_matches(key, cls.model_fields, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"use {', '.join(cls.model_fields)}"
            raise ValueError(f"unknown key {key!r}; {hint}")
        return table


class Conv(_Table):
    """`batchnorm` puts BatchNorm before the activation; a BatchNorm layer puts it after."""

    type: Literal["conv", "separable"]
    filters: Count
    kernel: Count = 3
    stride: Count = 1
    padding: Literal["valid", "same"] = "valid"
    activation: Activation = "relu"
    batchnorm: bool = False


class Pyramid(_Table):
    """Strided convolutions that widen from `filters` until the map is at most `until` across."""

    type: Literal["pyramid"]
    filters: Count
    until: Count = 4


class Dense(_Table):
    type: Literal["dense"]
    units: Count
    activation: Activation = "relu"
    batchnorm: bool = False


class Pool(_Table):
    type: Literal["maxpool", "avgpool"]
    size: Count = 2


class Dropout(_Table):
    type: Literal["dropout"]
    rate: float = Field(ge=0, lt=1)


class Plain(_Table):
    type: Literal["batchnorm", "globalpool"]


LayerSpec = Annotated[Conv | Pyramid | Dense | Pool | Dropout | Plain, Field(discriminator="type")]


class Training(_Table):
    """`min_steps` adds epochs on small data. `patience` stops early and restores the best epoch."""

    optimizer: Literal["adam", "adamw", "sgd", "rmsprop", "muon"] = "adam"
    learning_rate: PositiveFloat | None = None
    schedule: Literal["constant", "cosine", "step"] = "constant"
    weight_decay: NonNegativeFloat = 0.0
    batch_size: Count = 32
    epochs: Count = 10
    min_steps: int = Field(default=0, ge=0)
    patience: Count | None = None
    balance: bool = False
    tensorboard: bool = False


class Augment(_Table):
    """`shift` is the largest move, in pixels, or as a share of the side if below 1.

    `flip` mirrors half of the images, or of those in the classes that it numbers. `erase` is the
    share of each side that a blank patch covers, in half of the images. `warp` is about the largest
    turn or slant, in radians; each side is also stretched, by up to 0.6 of that.
    """

    shift: NonNegativeFloat = 0
    flip: bool | tuple[NonNegativeInt, ...] = False
    erase: float = Field(default=0, ge=0, lt=1)
    warp: float = Field(default=0, ge=0, le=0.5)


class Split(_Table, SplitPlan):
    validation: Literal["hash", "first", "last", "random"] = "hash"


class Student(_Table):
    """A network that is distilled from the baseline and exported in its place.

    `strided`, `separable` and `residual` start with a `kernel`-sized convolution of `stride`, and
    `early` blocks as wide. Each further width is a stage of `depth` blocks, which halves the map
    while that is over `until` across. With `maxpool`, max pools take the place of the strides. An
    `mlp` has a layer for each width. `pruned` is the baseline cut to `share` of its cost.
    `teacher` is the baseline's part in the loss.

    A `tutor` is a larger network that is trained first, and teaches in the baseline's place. With
    `validation`, only that many validation images are held back, and the others are trained on.
    """

    family: Literal["strided", "separable", "residual", "mlp", "pruned"] = "strided"
    widths: tuple[Count, ...] = Field(default=(16, 16, 24), min_length=1)
    depth: Count = 1
    early: int = Field(default=0, ge=0, le=2**16)
    kernel: Count = 4
    stride: Count = 2
    until: Count = 7
    padding: Literal["valid", "same"] = "valid"
    maxpool: bool = False
    pool: bool = False
    share: float = Field(default=0.25, gt=0, le=1)
    teacher: float = Field(default=0.2, ge=0, le=1)
    steps: PositiveInt = 4000
    seed: int = Field(default=0, ge=0)
    augment: Augment = Augment()
    validation: PositiveInt | None = None
    tutor: "Student | None" = None


class Recipe(_Table):
    """The output layer, a softmax over the data's classes, is implied.

    `classes` names the classes of data that only numbers them. With a `student`, `run` exports that
    instead of pruning; its baseline may then be an earlier `run`, in place of `layers`.
    """

    name: str = Field(pattern=r"^[^./\\][^/\\]*$")
    description: str = ""
    data: str | None = None
    classes: tuple[str, ...] | None = None
    size: tuple[Count, Count] | None = None
    layers: tuple[LayerSpec, ...]
    training: Training = Training()
    augment: Augment = Augment()
    split: Split = Split()
    student: Student | None = None
    run: str | None = None

    @property
    def plan(self) -> SplitPlan:
        return SplitPlan(**self.split.model_dump())


def built_in_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}


def recipe_path(recipe: str | Path) -> Path:
    built_in = built_in_recipes()
    path = built_in.get(str(recipe).lower(), Path(recipe))
    if not path.is_file():
        raise InputError(
            f"Unknown recipe {str(recipe)!r}: expected a TOML file or one of {', '.join(built_in)}."
        )
    return path


def load_recipe(recipe: str | Path) -> Recipe:
    """A built-in recipe by name, or a TOML file, whose paths are relative to the file."""
    path = recipe_path(recipe)
    try:
        table = _lower_case(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        loaded = Recipe.model_validate({"name": path.stem} | table)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    paths = {key: path.parent / value for key in ("data", "run") if (value := getattr(loaded, key))}
    return loaded.model_copy(update={key: str(at) for key, at in paths.items() if at.exists()})


_KEYWORDS = {"type", "padding", "activation", "optimizer", "schedule", "validation", "family"}


def _lower_case(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name.lower(): _lower_case(item, name.lower()) for name, item in value.items()}
    if isinstance(value, list):
        return [_lower_case(item) for item in value]
    return value.lower() if isinstance(value, str) and key in _KEYWORDS else value
