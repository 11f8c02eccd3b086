"""What `prune` and `export` work on: a run or a user's model, with its data."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path

from edgeclf.contract import InputContract, SplitPlan
from edgeclf.data.dataset import Dataset
from edgeclf.data.formats import locate
from edgeclf.data.labels import read_labels
from edgeclf.data.load import load_dataset
from edgeclf.data.provenance import data_record, recorded_dataset, source_from
from edgeclf.errors import InputError
from edgeclf.progress import say
from edgeclf.runs import RunRecord, find_run, open_run
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.user_model import UserModel, float_tflite, is_model
from edgeclf.verify.scaling import find_scaling

Source = UserModel | Path | str | None
"""A model, a run's folder or name, or None for the only run in `runs/`."""


@dataclass(frozen=True, eq=False)
class Subject:
    """`baseline` and `pruned` are float TFLite. `folder` is the run's, if there is a run."""

    record: RunRecord
    dataset: Dataset
    baseline: bytes
    pruned: bytes | None = None
    folder: Path | None = None

    def record_for(self, folder: Path) -> RunRecord:
        """The record, with the path of the data as seen from `folder`."""
        data = self.record.data.model_copy(update={"source": source_from(folder, self.dataset)})
        return self.record.model_copy(update={"data": data})


def locate_source(source: Source) -> UserModel | Path:
    """A user's model, or the folder of a run."""
    if isinstance(source, UserModel):
        return source
    if folder := find_run(source):
        return folder
    if is_model(path := Path(str(source))):
        return UserModel(path)
    raise InputError(
        f"{source} is neither a run nor a model (.keras, .h5, float .tflite or SavedModel)."
    )


def source_name(source: UserModel | Path) -> str:
    return source.name if isinstance(source, UserModel) else open_run(source).record.name


def open_subject(
    source: UserModel | Path, data: str | None, seed: int | None, *, for_pruning: bool
) -> Subject:
    if isinstance(source, UserModel):
        return _from_model(source, data, seed or 0, for_pruning)
    run = open_run(source)
    record = run.record if seed is None else run.record.model_copy(update={"seed": seed})
    dataset = recorded_dataset(record, source, data)
    data_now = data_record(dataset, record.data.plan, source, earlier=record)
    record = record.model_copy(update={"data": data_now})
    pruned = run.pruned.read_bytes() if run.pruned else None
    return Subject(record, dataset, run.baseline.read_bytes(), pruned, source)


def new_subject(
    name: str,
    baseline: bytes,
    dataset: Dataset,
    contract: InputContract,
    plan: SplitPlan,
    seed: int,
) -> Subject:
    record = RunRecord(
        name=name,
        labels=dataset.classes,
        input=contract,
        data=data_record(dataset, plan, Path()),
        seed=seed,
        baseline_sha256=hashlib.sha256(baseline).hexdigest(),
    )
    return Subject(record, dataset, baseline)


def _from_model(model: UserModel, data: str | None, seed: int, for_pruning: bool) -> Subject:
    if data is None:
        raise InputError(f"{model.path} needs labelled images to be checked on; give --data.")
    locate(data)
    classes = read_labels(model.labels) if model.labels else None
    baseline = float_tflite(model)
    runner = open_runner(model.path if model.path.suffix == ".tflite" else baseline)
    if runner.input.shape[0] != 1 or (len(runner.layout) == 3 and runner.layout != runner.shape):
        raise InputError(
            f"{model.path} takes shape {runner.input.shape}; save it with a batch of 1 or a free "
            "one, and channels last."
        )
    shape = runner.shape
    if model.size and len(runner.layout) == 1:
        shape = *model.size, math.prod(runner.layout) // math.prod(model.size)
    if 0 in runner.input.shape:
        raise InputError(f"{model.path} takes images of any size; convert it with a fixed one.")
    # The model has probably seen its training images, so they cannot validate a pruned one.
    plan = SplitPlan(validation="test" if for_pruning else "none")
    dataset = load_dataset(data, shape=shape, classes=classes, plan=plan)
    if not dataset.has_own_test:
        say(f"{data} has no test split, so the baseline's accuracy may be inflated: the model")
        say("may have been trained on the images set aside to test it.")
    contract, name = dataset.contract, str(model.path)
    scaling = find_scaling(baseline, dataset.train, dataset.classes, contract, model.scaling, name)
    contract = contract.model_copy(update={"scaling": scaling})
    return new_subject(model.name, baseline, dataset, contract, plan, seed)
