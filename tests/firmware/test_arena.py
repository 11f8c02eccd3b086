import importlib.util

import pytest
from tflite_micro import runtime

from edgeclf.errors import InputError
from edgeclf.firmware.arena import tflm_arena
from edgeclf.graph.model import Graph, Layer, Quant
from edgeclf.graph.write import write_graph


@pytest.mark.parametrize("name", ["fashion-strided", "mnist-mlp.stock", "resnet8"])
def test_the_measured_arena_suffices_and_the_estimate_is_a_little_more(shared, monkeypatch, name):
    model = shared / "models" / f"{name}.int8.tflite"
    arena = tflm_arena(model)
    assert arena.measured
    runtime.Interpreter.from_file(str(model), arena_size=arena.bytes).invoke()

    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    estimate = tflm_arena(model)
    assert not estimate.measured
    assert arena.bytes <= estimate.bytes <= 1.25 * arena.bytes


def test_a_model_that_tflite_micro_refuses_is_bad_input(tmp_path):
    quant = Quant.of(0.1, 3)  # a softmax must give 1/256 and -128
    layers = Layer("INPUT", (), (4,), "int8", quant), Layer("SOFTMAX", (0,), (4,), "int8", quant)
    (tmp_path / "m.tflite").write_bytes(write_graph(Graph(layers)))
    with pytest.raises(InputError, match=r"cannot load .*m\.tflite: .*zero_point"):
        tflm_arena(tmp_path / "m.tflite")
