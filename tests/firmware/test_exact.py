"""The generated C against TFLite Micro, to the bit. benchmarks/firmware.py runs many more."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edgeclf.firmware import reference
from edgeclf.firmware.fixedpoint import Scale
from edgeclf.firmware.generate import schedule
from edgeclf.firmware.host import CompiledRunner
from edgeclf.firmware.support import OPERATORS, generator_graph
from edgeclf.graph.cost import macs
from edgeclf.graph.model import CONV, DENSE, Quant
from firmware.exactness import SHARED_MODELS, emulated, sanitized, shared_case
from firmware.networks import UNARY, Network, extreme_inputs, random_network, tflite_micro

SEEDS = range(20)


def case(network, tmp_path):
    """The file, inputs for it, and the right outputs."""
    model = network.save(tmp_path / "model.tflite")
    inputs = extreme_inputs(math.prod(network.graph.input.shape))
    return model, inputs, tflite_micro(model, inputs)


def assert_numpy_agrees(model, inputs):
    graph = generator_graph(model)
    assert_array_equal([reference.run(graph, row) for row in inputs], tflite_micro(model, inputs))


def test_numpy_reference_on_random_graphs(tmp_path):
    seen = set()
    for seed in range(100):
        network = random_network(seed)
        assert_numpy_agrees(*case(network, tmp_path)[:2])
        seen |= {layer.op for layer in network.layers}
    assert seen == OPERATORS


@pytest.mark.parametrize("op", [*UNARY, "SOFTMAX"])
def test_every_byte_through_each_activation_at_many_scales(op, tmp_path):
    rng, every = np.random.default_rng(0), np.arange(-128, 128, dtype=np.int8)
    for seed in range(40):
        scale, zero = math.exp(rng.uniform(-6, 1)), rng.integers(-128, 128)
        if op == "RELU6":  # TFLite Micro refuses one that cannot reach 6
            scale = max(scale, 6.1 / max(127 - zero, 1))
            zero = min(zero, 126)
        network = Network((32, 8), seed, Quant.of(scale, zero)).unary(op)
        model = network.save(tmp_path / "model.tflite")
        assert_numpy_agrees(model, [every, rng.permutation(every)])


@pytest.mark.parametrize("per_tensor", [True, False])
@pytest.mark.parametrize("op", [CONV, DENSE])
def test_multipliers_agree_to_their_last_bit(op, per_tensor, tmp_path):
    """Sums near 10^8 that straddle a step of the output show an error of one part in 10^8."""
    for seed in range(8):
        network = Network((1, 1, 1), seed, Quant.of(0.0173 + seed / 997))

        def straddle(kernel, bias, scales):
            kernel[:], scales[:] = 1, 1e-6 * scales / scales.max()
            bias[:] = 100.5 / scales

        quant = Quant.of(0.0311, 0)
        network.filters(op, 8, (1, 1), "NONE", per_tensor=per_tensor, tamper=straddle, quant=quant)
        model = network.save(tmp_path / "model.tflite")
        inputs = np.arange(-128, 128, dtype=np.int8)[:, None]
        assert set(tflite_micro(model, inputs).flat) == {100, 101}
        assert_numpy_agrees(model, inputs)


@pytest.mark.parametrize("op", ["RELU", "LEAKY_RELU", "QUANTIZE"])
def test_scales_whose_ratio_in_float32_would_change_a_byte(op, tmp_path):
    before, after = np.random.default_rng(0).uniform(0.01, 0.05, (2, 20_000, 1)).astype("f4")
    coarse, fine = (
        Scale.of(b / after).apply(np.arange(256)) for b in (before, before.astype("f8"))
    )
    telling = np.flatnonzero(((coarse != fine) & (fine < 255)).any(axis=1))[0]
    network = Network((256,), quant=Quant.of(before[telling], -128))
    model = network.add(op, quant=Quant.of(after[telling], -128)).save(tmp_path / "model.tflite")
    assert_numpy_agrees(model, [np.arange(-128, 128, dtype=np.int8)])


@pytest.mark.parametrize("op", ["ADD", "MUL"])
def test_every_pair_of_bytes(op, tmp_path):
    every = np.arange(-128, 128, dtype=np.int8)
    for seed in range(25):
        network = Network((256, 1), seed).binary(op, (256,))
        layer = network.layers[-1]
        network.layers[-1] = replace(layer, weights=replace(layer.weights, values=every))
        assert_numpy_agrees(network.save(tmp_path / "model.tflite"), [every])


def test_the_seeds_reach_every_kernel(tmp_path):
    kernels = set()
    for seed in SEEDS:
        steps, _ = schedule(generator_graph(random_network(seed).save(tmp_path / "model.tflite")))
        for op in (op for step in steps for op in step.ops):
            kernels |= {op.kernel, str(op.fields.get("multiply")), op.fields.get("kind")}
    assert kernels >= {
        *(
            "conv",
            "dense",
            "depthwise",
            "depthwise_any",
            "add",
            "mul",
            "lookup",
            "softmax",
            "place",
        ),
        *("multiply3_relu", "multiply3_signed", "multiply4_relu", "multiply4_signed"),
        *("multiply4_max", "LARGEST", "AVERAGE", "MEAN"),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_on_the_host_under_sanitizers(seed, tool, tmp_path):
    model, inputs, expected = case(random_network(seed), tmp_path)
    compiler = tool("clang" if seed % 2 else "gcc")
    assert_array_equal(sanitized(model, inputs, tmp_path, compiler), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph_on_cortex_m4(seed, arm, tmp_path):
    model, inputs, expected = case(random_network(seed), tmp_path)
    assert_array_equal(emulated(model, inputs), expected)


def every_kernel():
    network = Network((13, 11, 3)).conv(7).pool().depthwise().conv(9, 1, activation="NONE")
    network.depthwise(5, activation="NONE").binary("ADD", 4).conv(6).pool(window=(3, 3))
    return network.dense(131, "RELU").dense(21).add("SOFTMAX")


@pytest.mark.parametrize(
    "build",
    [
        "cortex-m0",
        "cortex-m3",
        "cortex-m7 -O3",
        "cortex-m4 -O0",
        "cortex-m4 -Os -ffreestanding",
        "cortex-m4 -mno-unaligned-access",
        "cortex-m4 -DEDGECLF_PORTABLE",
    ],
)
def test_other_cores_and_flags(build, arm, tmp_path):
    model, inputs, expected = case(every_kernel(), tmp_path)
    assert_array_equal(emulated(model, inputs, *build.split()), expected)


def extreme_weights(value, size):
    def fill(kernel, bias, scales):
        kernel[:] = value
        kernel[::3] = -max(value, -127)
        bias[:], scales[:] = 0, 1 / (kernel[0].size * 255)

    network = Network((size + 3, size + 3, 58), quant=Quant.of(0.02, 0))
    return network.conv(6, size, padding="VALID", activation="NONE", tamper=fill)


def after_lookup():
    """The output overtakes its input, on a row that is shorter than a tile."""
    return Network((40, 2, 1)).unary("TANH").conv(17, 1).depthwise(stride=2).conv(2, 1).mean((2,))


def only_reshape():
    return Network((4, 3, 2)).add("RESHAPE", (24,))


def narrow_pool():
    network = Network((8, 8, 4)).conv(8, activation="RELU6", quant=Quant.of(0.06, -90)).pool()
    return network.pool("AVERAGE_POOL_2D", activation="RELU6").conv(5, 2, padding="VALID")


CORNERS = {
    "sums that just fit in 24 bits": lambda: extreme_weights(125, 3),
    "sums that do not": lambda: extreme_weights(127, 3),
    "weights of -128": lambda: extreme_weights(-128, 1),
    "overlap": after_lookup,
    "nothing to compute": only_reshape,
    "narrow activations around pools": narrow_pool,
    "several blocks of Dense": lambda: Network((300,)).dense(301).add("SOFTMAX"),
}


@pytest.mark.parametrize("name", CORNERS)
def test_corner_on_both_paths(name, arm, tool, tmp_path):
    model, inputs, expected = case(CORNERS[name](), tmp_path)
    assert len(np.unique(expected)) > 4
    assert_array_equal(emulated(model, inputs), expected)
    assert_array_equal(sanitized(model, inputs, tmp_path, tool("gcc")), expected)


@pytest.mark.parametrize("name", SHARED_MODELS)
def test_shared_model_on_500_images(name, shared, arm, tool):
    """QEMU is slow, so it takes as many of them as come to about 200 million MACs."""
    tool("gcc")
    model, inputs = shared_case(shared, name)
    expected = tflite_micro(model, inputs)
    assert_array_equal(CompiledRunner(model).invoke(inputs), expected)
    few = 2 * 10**8 // macs(generator_graph(model))
    assert_array_equal(emulated(model, inputs[:few]), expected[:few])
