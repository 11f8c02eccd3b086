"""`edgeclf run` with default options, beside the stock tools on the same baseline.

python -m benchmarks.compression SHARED [CASE ...] [--seeds 0,1,2] [--keep FOLDER]
"""

import argparse
import multiprocessing
import tarfile
import tempfile
import time
from pathlib import Path

from benchmarks.process import measure
from edgeclf.bench.api import bench_files
from edgeclf.bundle import Bundle, open_bundle
from edgeclf.data.dataset import Split
from edgeclf.data.load import load_test_images
from edgeclf.pipeline.subject import open_subject
from edgeclf.runtimes.runner import open_runner

DATA = {"fashion-cnn": "fashion-mnist", "mnist-mlp": "mnist.npz", "cifar10-cnn": "cifar10-jpeg"}
ONCE = "cifar10-cnn", "resnet8"
CASES = "fashion-cnn", "mnist-mlp", *ONCE


def data_path(shared: Path, name: str, scratch: Path) -> Path:
    if name != "cifar10-jpeg":
        return shared / "data" / name
    if not (scratch / name).exists():
        with tarfile.open(shared / "data" / f"{name}.tar.xz") as archive:
            archive.extractall(scratch, filter="data")
    return scratch / name


def table(bundle: Bundle, peers: list[Path], tests: list[Split]) -> None:
    """Each file is compared with the first peer of its format."""
    files = [*peers, bundle.tflite, bundle.onnx, bundle.baseline]
    timings = bench_files(files, seconds=2)
    print(f"  {'':22}{'bytes':>8}{'gzip':>8}{'µs':>7}  smaller, faster (with call)  accuracy")
    for timing in sorted(timings, key=lambda timing: timing.file.suffix, reverse=True):
        peer = next((t for t in timings if t.file.suffix == timing.file.suffix), timing)
        runner = open_runner(timing.file, bundle.manifest.input, foreign=timing.file in peers)
        right = [(runner.outputs(test.images).argmax(1) == test.labels).mean() for test in tests]
        called = (peer.median_us + peer.overhead_us) / (timing.median_us + timing.overhead_us)
        print(
            f"  {timing.file.name:22}{timing.bytes:8}{timing.gzip_bytes:8}{timing.median_us:7.2f}"
            f"{peer.bytes / timing.bytes:8.1f}×{peer.median_us / timing.median_us:6.1f}×"
            f"    ({called:4.1f}×)  {'  '.join(f'{share:.2%}' for share in right)}"
            + (f"  unsteady: {timing.unsteady}" if timing.unsteady else ""),
            flush=True,
        )


def beside_peers(shared: Path, case: str, folder: Path, sparse: bool) -> None:
    bundle = open_bundle(next(folder.glob(f"exported/{case}*")))
    subject = open_subject(folder / "runs" / case, None, None, for_pruning=True)
    tests = [subject.dataset.test]
    if case == "resnet8":
        peers = [shared / "models" / "resnet8.int8.tflite"]
    else:
        from benchmarks.peers import write_peers

        peers = write_peers(subject, folder, sparse=sparse)
    if case in ONCE:
        tests.append(load_test_images(shared / "data" / "cifar10-lossless-1000.npz").test)
        print("  Accuracy is on the JPEG test images, then on the 1,000 lossless ones.")
    print(f"  Gate passed: {bundle.manifest.gate['passed']}")
    table(bundle, peers, tests)


def main(shared: Path, cases=CASES, seeds=(0, 1, 2), keep: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (keep or Path(temporary)).resolve()
        for case, seed in ((c, s) for c in cases for s in (seeds[:1] if c in ONCE else seeds)):
            (folder := scratch / f"{case}-{seed}").mkdir(parents=True)
            data = data_path(shared, DATA.get(case, "cifar10-jpeg"), scratch)
            source = case if case in DATA else shared / "models" / f"{case}.h5"
            command, started = ("run", source, "--data", data, "--seed", seed), time.time()
            seconds = measure(
                f"{case}, seed {seed}", folder, "-m", "edgeclf", *command, codes=(0, 1)
            )
            if case in DATA:
                training = (folder / "runs" / case / "run.json").stat().st_mtime - started
                print(f"  {seconds / training:.1f} times its training, of {training:.0f} s")
            # In a child, since this process's peak memory would count towards the next run's.
            child = multiprocessing.Process(
                target=beside_peers,
                args=(shared, case, folder, seed == seeds[0] and case not in ONCE),
            )
            child.start()
            child.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument(
        "--seeds", type=lambda text: [*map(int, text.split(","))], default=[0, 1, 2]
    )
    parser.add_argument("--keep", type=Path, help="keep the runs and bundles in this folder")
    main(**vars(parser.parse_args()))
