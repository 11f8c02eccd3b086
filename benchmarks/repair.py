"""Export's repairs, on Fashion-MNIST networks that plain int8 ruins."""

import sys
import tempfile
from pathlib import Path

from edgeclf.contract import Scaling
from edgeclf.data.load import load_dataset
from edgeclf.pipeline.export import export
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.user_model import UserModel

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from uneven import plain_int8, uneven


def main(shared: Path) -> None:
    dataset = load_dataset(data := str(shared / "data" / "fashion-mnist"))
    for activation in ("RELU", "HARD_SWISH"):
        model = uneven(dataset, activation=activation, steps=1000)
        plain = open_runner(plain_int8(model, dataset).tflite).outputs(dataset.test.images)
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "uneven.tflite")).write_bytes(model)
            source = UserModel(path, Scaling(low=0, high=1))
            done = export(source, data, int8=True, qat=True, out=Path(scratch, "bundle"))
        print(
            f"{activation}: "
            f"float {done.verdict.baseline_accuracy:.2%}, "
            f"plain int8 {(plain.argmax(1) == dataset.test.labels).mean():.2%}, "
            f"{done.bundle.manifest.quantization} {done.verdict.accuracy:.2%}, "
            f"gate passed: {done.verdict.passed}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
