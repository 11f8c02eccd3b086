"""Benchmark model files on this machine, or write the runner out for another."""

from collections.abc import Sequence
from pathlib import Path

from edgeclf.bench.events import runner_options
from edgeclf.bench.local import RUNNER, run_here
from edgeclf.bench.timing import Timing, timings
from edgeclf.errors import InputError
from edgeclf.graph.formats import list_model

__all__ = ["Timing", "bench_files", "write_runner"]


def bench_files(
    files: Sequence[Path], *, threads: Sequence[int] = (1,), seconds: float = 1.0
) -> tuple[Timing, ...]:
    """Time .tflite and .onnx files in turns, for `seconds` a file at each thread count.

    The timings are in the order of `threads`, then of `files`.
    """
    listings = [list_model(file) for file in files]
    return timings(listings, run_here(files, runner_options(threads, seconds)), "here")


def write_runner(path: Path) -> None:
    """Write the script that does the measuring, to be run by hand on a board with no network."""
    script = RUNNER.read_bytes()
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(script[:32])):
        raise InputError(f"{path} exists and edgeclf did not write it; choose another name.")
    path.write_bytes(script)
