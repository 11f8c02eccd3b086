"""Every command and its API call, on 6,000 training images and on ten times as many.

The API call is timed in a process that has already imported what it needs.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.process import measure
from edgeclf.contract import SplitPlan
from edgeclf.data.load import load_dataset

BUNDLE = "open_bundle('exported/small-mlp')"
JOBS = {
    "train small-mlp --data d.npz --epochs 2": (
        "pipeline.train",
        "train('small-mlp', 'd.npz', epochs=2)",
    ),
    "prune --epochs 1": ("pipeline.prune", "prune(epochs=1)"),
    "export --int8": ("pipeline.export", "export(int8=True)"),
    "verify": ("verify.api", f"verify_bundle({BUNDLE})"),
    "bench": ("bench.api", f"bench_files({BUNDLE}.files[:3])"),
    "inspect exported/small-mlp": ("graph.inspection", f"inspect_model({BUNDLE}.tflite)"),
    "predict exported/small-mlp one.png": ("runtimes.predict", f"predict({BUNDLE}, ['one.png'])"),
    "firmware exported/small-mlp": ("firmware.api", f"write_firmware({BUNDLE}, Path('c'))"),
    "report": ("report.api", f"write_report({BUNDLE})"),
    "db load exported/small-mlp": ("store.api", f"load_bundle({BUNDLE})"),
    "db query confusion": ("store.api", "run_query('confusion')"),
    "baselines --data d.npz": ("data.baselines", "cross_validate('d.npz')"),
}
API_CALL = """
import time
from pathlib import Path
from edgeclf.bundle import open_bundle
from edgeclf.{0} import {2}
if "pipeline" in "{0}":
    import edgeclf.training.backend
started = time.perf_counter()
{1}
Path("seconds").write_text(f"{{time.perf_counter() - started:.2f}}")
"""


def write_inputs(shared: Path, scratch: Path, train: int, test: int) -> None:
    data = load_dataset(shared / "data" / "fashion-mnist", plan=SplitPlan(validation="none"))
    arrays = {"x_train": data.train.images[:train], "y_train": data.train.labels[:train]}
    arrays |= {"x_test": data.test.images[:test], "y_test": data.test.labels[:test]}
    np.savez(scratch / "d.npz", **arrays)
    Image.fromarray(data.test.images[0, ..., 0]).save(scratch / "one.png")


def main(shared: Path) -> None:
    for train, test in ((6000, 1000), (60_000, 10_000)):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
            # In a child, since this process's peak memory would count towards each command's.
            pool.submit(write_inputs, shared, scratch := Path(folder), train, test).result()
            print(f"{train:,} training and {test:,} test images")
            measure("--help", scratch, "-m", "edgeclf", "--help")
            measure("a usage error", scratch, "-m", "edgeclf", "run", codes=(2,))
            for command, (module, call) in JOBS.items():
                measure(command, scratch, "-m", "edgeclf", *command.split())
                program = API_CALL.format(module, call, call.partition("(")[0])
                measure("  its API call's process", scratch, "-c", program)
                print(f"  {'the call alone':42}{(scratch / 'seconds').read_text():>7} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
