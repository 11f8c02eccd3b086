"""The gate. Targets: every planted fault named, no false alarm in 20 exports, 3 s and 300 MB."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.data import measure
from benchmarks.report import BUNDLE

from edgeclf.bundle import open_bundle

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from faults import FAULTS

WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(tensorflow=None, keras=None, tf_keras=None)
from edgeclf.cli.main import main
main()
"""


def edgeclf(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "edgeclf", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def caught(name: str, code: int, cause: str, *arguments: object) -> bool:
    result = edgeclf("verify", *arguments, "--json")
    verdict = json.loads(result.stdout) if result.returncode == 1 else None
    said = verdict["diagnosis"]["cause"] if verdict else result.stderr.strip()
    right = result.returncode == code and cause in said
    print(
        f"  {name:30} exit {result.returncode}  {cause if right else 'WRONG: ' + said}", flush=True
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


def sound_exports(shared: Path, scratch: Path) -> None:
    """Ten calibrations of a CNN on 10,000 test images, and ten trainings of an MLP on 360."""
    model, data = shared / "models/fashion-cnn.float.tflite", shared / "data/fashion-mnist"
    codes = []
    for seed in range(10):
        run, options = scratch / f"run{seed}", ("--int8", "--seed", seed)
        edgeclf("train", "digits-mlp", "--seed", seed, "--out", run).check_returncode()
        for name, source in (("digits", [run]), ("fashion", [model, "--data", data])):
            out = scratch / f"{name}{seed}"
            code = edgeclf("export", *source, *options, "--out", out).returncode
            codes.append(code or edgeclf("verify", out).returncode)
            print(f"  {name}, seed {seed}: exit {codes[-1]}", flush=True)
    print(f"False alarms: {sum(map(bool, codes))} of {len(codes)} sound exports")


def main(shared: Path, bundle: Path = BUNDLE) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        verify = "-c", WITHOUT_TENSORFLOW, "verify", bundle, "--data", shared / "data/fashion-mnist"
        for _ in range(3):
            measure("verify, 10,000 images, both formats", scratch, *verify)
        planted_faults(shared, bundle, scratch)
        sound_exports(shared, scratch)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
