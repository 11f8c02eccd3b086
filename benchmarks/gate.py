"""The gate. Targets: every planted fault named, no false alarm in 20 exports, 3 s and 300 MB."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from click.testing import CliRunner, Result

from benchmarks.process import measure
from benchmarks.report import BUNDLE
from edgeclf.bundle import open_bundle
from edgeclf.cli.main import main as command_line
from edgeclf.data.dataset import Split
from edgeclf.data.load import load_dataset

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from faults import FAULTS

WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(tensorflow=None, keras=None, tf_keras=None)
from edgeclf.cli.main import main
main()
"""


def edgeclf(*arguments: object) -> Result:
    return CliRunner().invoke(command_line, list(map(str, arguments)))


def caught(name: str, code: int, cause: str, *arguments: object) -> bool:
    result = edgeclf("verify", *arguments, "--json")
    verdict = json.loads(result.stdout) if result.exit_code == 1 else None
    said = verdict["diagnosis"]["cause"] if verdict else result.stderr.strip()
    right = result.exit_code == code and cause in said
    print(
        f"  {name:30} exit {result.exit_code}  {cause if right else 'WRONG: ' + said}", flush=True
    )
    return right


def planted_faults(shared: Path, bundle: Path, scratch: Path) -> None:
    data, models = ("--data", shared / "data/fashion-mnist"), shared / "models"
    files = (
        models / "fashion-cnn.sparse.int8.tflite",
        "--baseline",
        models / "fashion-cnn.float.tflite",
    )
    results = [caught("magnitude_pruned_file", 1, "pruning", *files, *data)]
    for name, (plant, code, cause) in FAULTS.items():
        plant(open_bundle(shutil.copytree(bundle, scratch / name)))
        results.append(caught(name, code, cause, scratch / name, *data))
    print(f"Planted faults with the right exit code and cause: {sum(results)} of {len(results)}")


def subset(path: Path, train: Split, test: Split) -> Path:
    np.savez(
        path, x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels
    )
    return path


def sound_exports(shared: Path, scratch: Path) -> None:
    """Two networks and 20 calibrations, on test sets small enough for luck to matter."""
    fashion = load_dataset(shared / "data/fashion-mnist")
    cifar = load_dataset(shared / "data/cifar10-lossless-1000.npz", test_only=True).test
    alarms = 0
    for seed, images in enumerate([10_000] * 4 + [1000] * 5 + [360] * 5 + [700] * 6):
        rng, name = np.random.default_rng(seed), "resnet8" if images == 700 else "fashion-cnn"
        if name == "resnet8":
            train, test = map(cifar.take, np.split(rng.permutation(len(cifar)), [300]))
        else:
            train = fashion.train.take(rng.permutation(len(fashion.train))[:2000])
            test = fashion.test.take(rng.permutation(len(fashion.test))[:images])
        model, out = shared / f"models/{name}.float.tflite", scratch / f"sound{seed}"
        options = "--data", subset(scratch / f"data{seed}.npz", train, test), "--out", out
        result = edgeclf("export", "--int8", model, *options, *["--logits"] * (seed % 2))
        alarms += bool(result.exit_code)
        said = result.output[result.output.find("Gate ") :].partition("\nBundle")[0]
        print(f"  {name:12} {said}", flush=True)
    print(f"False alarms: {alarms} of 20 sound exports")


def main(shared: Path, bundle: Path = BUNDLE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        verify = "-c", WITHOUT_TENSORFLOW, "verify", bundle, "--data", shared / "data/fashion-mnist"
        for _ in range(3):
            measure("verify, 10,000 images, both formats", scratch, *verify)
        planted_faults(shared, bundle, scratch)
        sound_exports(shared, scratch)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
