"""`train`: a recipe and data in, a run folder with the float baseline out."""

import statistics
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from edgeclf.contract import InputContract, Scaling
from edgeclf.data.dataset import Dataset, Split
from edgeclf.data.formats import locate
from edgeclf.data.labels import read_labels
from edgeclf.data.load import load_dataset
from edgeclf.errors import InputError
from edgeclf.folders import check_replaceable, publish, staging
from edgeclf.graph.read import read_graph
from edgeclf.pipeline.subject import Subject, new_subject
from edgeclf.progress import say
from edgeclf.recipe import Recipe, load_recipe
from edgeclf.records import write_record
from edgeclf.runs import BASELINE, RECORD, RUNS
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.user_model import UserModel, float_tflite
from edgeclf.verify.drift import confusion, near_chance
from edgeclf.verify.scaling import usual_ranges


@dataclass(frozen=True)
class Score:
    seed: int
    epochs: int
    val_accuracy: float
    test_accuracy: float


@dataclass(frozen=True, eq=False)
class Trained:
    """The run holds the first seed's model, since none may be chosen by its test accuracy."""

    subject: Subject
    model_file: Path
    scores: tuple[Score, ...]

    @property
    def mean(self) -> float:
        return statistics.mean(score.test_accuracy for score in self.scores)

    @property
    def spread(self) -> float | None:
        """The sample standard deviation of test accuracy; None for one seed."""
        values = [score.test_accuracy for score in self.scores]
        return statistics.stdev(values) if len(values) > 1 else None


def train(
    recipe: Recipe | Path | str,
    data: str | Dataset | None = None,
    *,
    out: Path | None = None,
    seed: int = 0,
    seeds: int = 1,
    epochs: int | None = None,
    size: tuple[int, int] | None = None,
    labels: Path | None = None,
    pretrained: UserModel | None = None,
    tensorboard: bool = False,
    h5: bool = False,
) -> Trained:
    """Train a recipe into `out`, by default `runs/NAME`, with `seeds` seeds from `seed` up.

    `pretrained` takes the place of the recipe's layers, and is fine-tuned under a new head.
    """
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    if recipe.run:
        raise InputError(f"{recipe.name} takes its baseline from {recipe.run}; use `edgeclf run`.")
    if pretrained and recipe.layers:
        raise InputError(
            f"{recipe.name} has layers of its own; with --from, give none or fine-tune."
        )
    changes: dict[str, Any] = {"epochs": epochs, "min_steps": 0} if epochs else {}
    recipe = recipe.model_copy(
        update={"training": recipe.training.model_copy(update=changes), "size": size or recipe.size}
        | ({"name": pretrained.name} if pretrained else {})
    )
    out = out or RUNS / recipe.name
    check_replaceable(out, RECORD)
    logs = _wants_logs(recipe, tensorboard)
    dataset = data if isinstance(data, Dataset) else recipe_data(recipe, data, labels, pretrained)

    with staging(out) as folder:
        first = _fit(
            recipe, dataset, seed, pretrained, out.parent, folder / "logs" if logs else None
        )
        subject, model, keras_2 = first
        # Keras 3 opens Keras 2's HDF5 files, and not all of its .keras ones.
        names = ["model.keras"] * (not keras_2) + ["model.h5"] * (h5 or keras_2)
        for name in names:
            model.save(folder / name, **{"include_optimizer": False} if name == "model.h5" else {})
        save_baseline(subject, folder)
        out = publish(folder, out, RECORD)
    others = (_fit(recipe, dataset, seed + i, pretrained, out.parent)[0] for i in range(1, seeds))
    scores = tuple(map(_score, (subject, *others)))
    return Trained(replace(subject, folder=out), out / names[0], scores)


def save_baseline(subject: Subject, folder: Path) -> None:
    (folder / BASELINE).write_bytes(subject.baseline)
    unpruned = {"stage": "baseline", "pruning": ()}
    write_record(subject.record_for(folder).model_copy(update=unpruned), folder / RECORD)


def _wants_logs(recipe: Recipe, asked: bool) -> bool:
    if not (asked or recipe.training.tensorboard):
        return False
    if find_spec("tensorboard"):
        return True
    missing = "TensorBoard logs need edgeclf's tensorboard extra"
    if asked:
        raise InputError(f"{missing}; install it, or drop --tensorboard.")
    say(f"{missing}, so none are written.")
    return False


def stored_form(recipe: Recipe) -> dict[str, Any]:
    """The recipe as a record holds it: with no paths."""
    return recipe.model_dump(mode="json", exclude={"data", "run"})


def recipe_data(
    recipe: Recipe, data: str | None, labels: Path | None, pretrained: UserModel | None = None
) -> Dataset:
    if (data := data or recipe.data) is None:
        raise InputError(f"{recipe.name} needs labelled images; give --data.")
    locate(data)
    shape = _image_shape(pretrained) if pretrained else None
    classes = read_labels(labels) if labels else None
    dataset = load_dataset(data, shape=shape, size=recipe.size, classes=classes, plan=recipe.plan)
    if not len(dataset.val):
        raise InputError(f"{data} is too small to set validation images aside; add images.")
    if recipe.classes and dataset.classes == tuple(map(str, range(len(recipe.classes)))):
        say(f"The data numbers its classes, so they take the names in {recipe.name}.")
        return replace(dataset, classes=recipe.classes)
    return dataset


def _image_shape(model: UserModel) -> tuple[int, int, int]:
    """Converting it first also shows, in another process, that it is sound."""
    if model.path.is_dir() or model.path.suffix.lower() == ".tflite":
        raise InputError(f"--from takes a .keras or .h5 file, and {model.path} is none.")
    shape = read_graph(float_tflite(model)).input.shape
    if len(shape) not in (2, 3):
        raise InputError(f"{model.path} takes shape {shape}; --from needs one that takes images.")
    height, width, channels = (*shape, 1)[:3]
    return height, width, channels


def _fit(
    recipe: Recipe,
    dataset: Dataset,
    seed: int,
    pretrained: UserModel | None,
    home: Path,
    logs: Path | None = None,
) -> tuple[Subject, Any, bool]:
    from edgeclf.training.backend import keras
    from edgeclf.training.build import build_model
    from edgeclf.training.convert import keras_to_tflite
    from edgeclf.training.fit import fit, seed_everything

    seed_everything(seed)
    contracts = _contracts(dataset, pretrained)
    if pretrained:
        from edgeclf.training.transfer import with_new_head

        model, package, contract = with_new_head(pretrained, dataset, contracts, seed)
    else:
        package, contract = keras, contracts[0]
        model = build_model(recipe, contract.shape, len(dataset.classes))
    history = fit(model, recipe, dataset, contract, seed, home, logs, package)
    baseline = keras_to_tflite(model, contract.shape, recipe.name)
    subject = new_subject(recipe.name, baseline, dataset, contract, recipe.plan, seed)
    record = subject.record.model_copy(update={"recipe": stored_form(recipe), "history": history})
    subject = replace(subject, record=record)
    if near_chance(_confusion(subject, dataset.val)):
        raise InputError(
            f"{recipe.name} is near chance on the validation images of {dataset.source}: "
            "check the labels, or give more --epochs."
        )
    return subject, model, package is not keras


def _contracts(dataset: Dataset, pretrained: UserModel | None) -> list[InputContract]:
    """The scaling to train with; several, if a pretrained model's is still to be found."""
    contract = dataset.contract
    if pretrained:
        given = pretrained.scaling or Scaling()
        stated = "low" in given.model_fields_set
        scalings = [] if stated else usual_ranges(contract, given)
        scalings = scalings or [given]
    elif contract.dtype == "float32":
        images = dataset.train.images
        scalings = [Scaling(mean=(float(images.mean()),), std=(float(images.std()) or 1.0,))]
    else:
        scalings = [Scaling()]
    return [contract.model_copy(update={"scaling": scaling}) for scaling in scalings]


def _confusion(subject: Subject, split: Split) -> Any:
    scores = open_runner(subject.baseline, subject.record.input).probabilities(split.images)
    return confusion(split.labels, scores.argmax(axis=1), len(subject.dataset.classes))


def _score(subject: Subject) -> Score:
    val, test = (
        float(_confusion(subject, split).trace() / len(split))
        for split in (subject.dataset.val, subject.dataset.test)
    )
    return Score(subject.record.seed, len(subject.record.history), val, test)
