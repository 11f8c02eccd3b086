"""What the gate judges: models, how each is fed, and the images that they are tried on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgeclf.bundle import Bundle, bundle_of
from edgeclf.contract import InputContract, Scaling
from edgeclf.data.dataset import Dataset
from edgeclf.data.load import load_test_images
from edgeclf.data.provenance import recorded_dataset
from edgeclf.errors import InputError
from edgeclf.runtimes.runner import Runner, open_runner
from edgeclf.verify.scaling import find_scaling


@dataclass(frozen=True)
class Model:
    """A file that is not a bundle's is `foreign`, and takes what its baseline takes."""

    path: Path
    contract: InputContract
    foreign: bool = False

    @cached_property
    def runner(self) -> Runner:
        return open_runner(self.path, self.contract, foreign=self.foreign)


@dataclass(frozen=True)
class Case:
    """`main` is the file that ships. A bundle's case has its `onnx` twin too."""

    name: str
    data: Dataset
    baseline: Model
    main: Model
    onnx: Model | None = None
    bundle: Bundle | None = None


def bundle_case(bundle: Bundle, data: str | Dataset | None) -> Case:
    manifest = bundle.manifest
    if not isinstance(data, Dataset):
        data = recorded_dataset(manifest, bundle.folder, data, test_only=True)
    baseline, main, onnx = (
        Model(path, manifest.input) for path in (bundle.baseline, bundle.tflite, bundle.onnx)
    )
    return Case(manifest.name, data, baseline, main, onnx, bundle)


def file_case(
    file: Path,
    baseline: Path,
    data: str | Dataset | None,
    scaling: Scaling | None,
    classes: tuple[str, ...] | None,
) -> Case:
    """A file that lies in its bundle takes its input, classes and data from the manifest."""
    ours, theirs = _bundle_of(file), _bundle_of(baseline)
    if not isinstance(data, Dataset):
        if home := theirs or ours:
            record = home.manifest.model_copy(update={"labels": classes or home.manifest.labels})
            data = recorded_dataset(record, home.folder, data, test_only=True)
        else:
            data = _data_for([open_runner(baseline), open_runner(file)], data, classes)
    if theirs and not scaling:
        reference = Model(baseline, theirs.manifest.input)
    else:
        contract, sample = data.contract, data.train if len(data.train) else data.test
        found = find_scaling(baseline, sample, data.classes, contract, scaling, str(baseline))
        reference = Model(baseline, contract.model_copy(update={"scaling": found}), foreign=True)
    main = Model(file, ours.manifest.input) if ours else Model(file, reference.contract, True)
    return Case(file.name, data, reference, main)


def _bundle_of(file: Path) -> Bundle | None:
    if not file.is_file():
        raise InputError(f"There is no file {file}; expected a .tflite or .onnx model.")
    return bundle_of(file)


def _data_for(runners: list[Runner], data: str | None, classes: tuple[str, ...] | None) -> Dataset:
    """Images are fitted to the first model that states their shape, and else left as they are."""
    if data is None:
        raise InputError("There are no images to compare the two files on; name them with --data.")
    stated = [r.shape for r in runners if len(r.layout) > 1 and all(r.input.shape[1:])]
    shape = stated[0] if stated else None
    return load_test_images(data, shape=shape, classes=classes, with_train=True)
