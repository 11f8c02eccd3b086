"""How long `inspect` takes, and whether `bench` tells microsecond models apart."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from edgeclf.bench import standalone
from edgeclf.graph.model import DENSE, Constant, Graph, Layer
from edgeclf.graph.write import write_graph

INSPECTED = "resnet8.int8.tflite", "fashion-cnn.float.tflite", "fashion-cnn.stock.int8.onnx"


def inspect_seconds(file: Path) -> float:
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "edgeclf", "inspect", file], check=True, capture_output=True
    )
    return time.perf_counter() - started


def mlp(depth: int) -> bytes:
    """Its work is proportional to `depth`, so its time should be too."""
    rng, layers = np.random.default_rng(0), [Layer("INPUT", (), (64,))]
    for source in range(depth):
        weights = Constant(rng.normal(0, 1 / 8, (64, 64)).astype(np.float32))
        layers.append(Layer(DENSE, (source,), (64,), weights=weights))
    return write_graph(Graph(tuple(layers)))


def main(shared: Path) -> None:
    for name in INSPECTED:
        seconds = statistics.median(inspect_seconds(shared / "models" / name) for _ in range(5))
        print(f"inspect {name}: {seconds:.2f} s as a whole process (target 0.5 s)")
    depths = 4, 8, 16
    models = [standalone.ready(standalone.LiteRT, mlp(depth), 1) for depth in depths]
    for depth, row in zip(depths, standalone.interleave(models, 2), strict=True):
        print(
            f"bench, {depth} Dense layers of 64: {row['median_us']:.2f} µs, "
            f"{row['median_us'] / depth:.3f} a layer, after {row['overhead_us']:.2f} of overhead"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
