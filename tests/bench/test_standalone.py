"""The runner's method, on a clock that the tests control, and the runner as a lone script."""

import ast
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from edgeclf.bench import standalone
from edgeclf.bench.comparison import compare
from edgeclf.bench.local import RUNNER, median_latencies
from edgeclf.graph.flatbuffer import unpack


@pytest.fixture
def machine(monkeypatch):
    """Models that cost what they are told to, plus 2 µs a call, times the machine's slowness."""
    state = SimpleNamespace(now=0, slowness=lambda seconds: 1)

    class Model:
        empty, inputs = 0, ()

        def __init__(self, microseconds, threads=1):
            self.nanoseconds = 1000 * (microseconds + 2)

        def run(self, arrays):
            pass

        def call(self):
            state.now += self.nanoseconds * state.slowness(state.now / 1e9)

    clock = SimpleNamespace(perf_counter_ns=lambda: state.now, monotonic=lambda: state.now / 1e9)
    monkeypatch.setattr(standalone, "time", clock)
    state.Model = Model
    return state


def test_the_cost_of_calling_is_subtracted_and_reported(machine):
    small, large = standalone.interleave([machine.Model(1), machine.Model(4)], 0.2)
    assert (small["median_us"], large["median_us"], large["p99_us"]) == (1, 4, 4)
    assert (small["overhead_us"], small["unsteady"]) == (2, None)


def test_a_machine_that_slows_down_keeps_the_ratio_and_is_called_unsteady(machine):
    machine.slowness = lambda seconds: 1 + seconds
    first, second = standalone.interleave([machine.Model(100), machine.Model(100)], 1)
    assert first["median_us"] == pytest.approx(second["median_us"], rel=0.02)
    assert "the median moved" in first["unsteady"]


def test_a_model_slower_than_a_turn_still_gets_samples(machine):
    (row,) = standalone.interleave([machine.Model(2_000_000)], 1)
    assert (row["median_us"], row["samples"]) == (2_000_000, standalone.MIN_TURNS)


def test_percentiles_and_a_long_tail():
    turn = np.array([11.0] * 90 + [31.0] * 8 + [101.0] * 2)
    row = standalone.summarise([turn] * 4, [np.ones(5)])
    assert (row["median_us"], row["p95_us"], row["p99_us"]) == (10, 30, 100)
    assert row["unsteady"] == "p95 is 2.8 times the median"


def test_the_empty_models_are_empty():
    assert not unpack(standalone.LiteRT.empty).subgraphs[0].operators
    assert not onnx.load_model_from_string(standalone.OnnxRuntime.empty).graph.node


def test_both_runtimes_get_the_same_varied_images(tiny_bundle):
    lite, ort = (
        np.array(standalone.cold_start(str(file), 1)["outputs"])
        for file in (tiny_bundle.tflite, tiny_bundle.onnx)
    )
    assert lite.shape == (standalone.PROBE_INPUTS, 4)
    assert len(set(lite.argmax(axis=1))) > 1
    assert compare(tiny_bundle.onnx, 1, lite, ort).agrees


def test_the_timed_call_is_a_whole_inference(tiny_bundle):
    model = standalone.ready(standalone.OnnxRuntime, str(tiny_bundle.onnx), 1)
    other = standalone.synthetic_inputs(model, 3)
    model.bound[0][...] = other[0]
    model.call()
    assert (model.binding.copy_outputs_to_cpu()[0] == model.run(other)).all()


def test_median_latencies_gives_one_figure_a_model(tiny_bundle):
    models = [tiny_bundle.baseline.read_bytes(), standalone.LiteRT.empty]
    real, empty = median_latencies(models, 0.01)
    assert real > empty > 0


@pytest.mark.parametrize(
    ("board", "same", "agrees"),
    [
        ([[0.89, 0.11], [0.49, 0.51]], 1, True),
        ([[0.1, 0.9], [0.51, 0.49]], 1, False),
        ([[0.9, 0.1]], 1, True),
        ([[np.nan, 0.1], [0.51, 0.49]], 0, False),
        ([[0.9], [0.51]], 0, False),
    ],
)
def test_rounding_is_not_a_disagreement(board, same, agrees):
    result = compare(RUNNER, 1, [[0.9, 0.1], [0.51, 0.49]], board)
    assert (result.same_class, result.agrees) == (same, agrees)


def test_the_runner_is_python_38_with_no_other_imports():
    nodes = list(ast.walk(ast.parse(RUNNER.read_text("ascii"), feature_version=(3, 8))))
    names = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.split(".")[0] for name in names} - sys.stdlib_module_names == {"numpy"}


def test_the_written_runner_works_by_hand(cli, tiny_bundle, tmp_path):
    cli("bench", "--write-runner", "run.py")
    assert json.loads(cli("bench", "--write-runner", "run.py", "--json").stdout)
    command = [sys.executable, "run.py", tiny_bundle.tflite, "--seconds=0.01"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(word in text for word in ("model.int8.tflite", "LiteRT", "p99", "peak memory"))


def test_the_runner_overwrites_nothing_else(cli, tmp_path):
    (tmp_path / "run.py").write_text("mine")
    assert "did not write" in cli("bench", "--write-runner", "run.py", code=2).stderr
    assert (tmp_path / "run.py").read_text() == "mine"
