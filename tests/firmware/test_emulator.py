import shutil

import pytest

from edgeclf.bench.emulator import emulate
from edgeclf.firmware.arena import tflm_arena
from edgeclf.firmware.generate import schedule
from edgeclf.firmware.support import generator_graph
from firmware.figures import EARLIER
from firmware.networks import Network, mobilenet


@pytest.mark.parametrize("name", EARLIER)
def test_the_margins_over_cmsis_nn_and_tflite_micro(name, shared, arm):
    model, earlier = shared / "models" / f"{name}.int8.tflite", EARLIER[name]
    cost = emulate(model, "cortex-m4")
    assert cost.macs / 2 < cost.instructions <= earlier.cmsis_nn / 2.5
    assert cost.code_bytes <= earlier.code_bytes / 4
    assert cost.arena_bytes <= earlier.arena_bytes / (2 if earlier.conv_feeds_pool else 1)
    assert cost.weight_bytes < model.stat().st_size
    assert 0 < cost.stack_bytes < 512
    assert cost.instructions == pytest.approx(sum(step.instructions for step in cost.steps), abs=99)
    assert emulate(model, "cortex-m4", portable=True).instructions <= earlier.reference / 2


def test_thirty_layers_stay_small_and_depthwise_is_quick(arm, tmp_path):
    cost = emulate(mobilenet().save(tmp_path / "model.tflite"), "cortex-m4")
    depthwise = [step for step in cost.steps if step.operators == ("DEPTHWISE_CONV_2D",)]
    assert len(depthwise) == 13
    assert sum(step.instructions for step in depthwise) < 3.1 * sum(s.macs for s in depthwise)
    assert cost.code_bytes < 12_000
    assert cost.arena_bytes < 48 * 48 * 16 + 512  # its largest tensor


def test_the_count_is_exact(arm, tmp_path):
    """Six more weights a filter are one more step of 25 instructions, for each pair and tile."""
    counts = {
        (depth, filters): emulate(
            Network((3, 3, depth)).conv(filters, 1).save(tmp_path / "model.tflite"), "cortex-m4"
        ).instructions
        for depth in (24, 36)
        for filters in (20, 40)
    }
    extra = (counts[36, 40] - counts[24, 40]) - (counts[36, 20] - counts[24, 20])
    assert extra == pytest.approx(2 * 25 * 10 * 3, abs=4)


@pytest.mark.parametrize(
    "pool",
    [
        lambda network: network.pool(),
        lambda network: network.pool("AVERAGE_POOL_2D"),
        lambda network: network.pool(window=(3, 3), padding="SAME"),
        lambda network: network.unary("HARD_SWISH").binary("MUL", (16,)).pool(),
        lambda network: network.mean(),
    ],
)
def test_the_map_before_a_pool_never_exists(pool, tmp_path):
    model = pool(Network((32, 32, 3)).conv(16)).dense(10).save(tmp_path / "model.tflite")
    assert schedule(generator_graph(model))[1].bytes < 32 * 32 * 16 / 2.5


def test_deep_filters_on_a_tiny_image_need_less_than_tflite_micro(tmp_path):
    deep = Network((4, 4, 8)).conv(64, 1).conv(16, 5).dense(4)
    for network in deep, Network((2, 2, 96)).conv(32):
        model = network.save(tmp_path / "model.tflite")
        assert schedule(generator_graph(model))[1].bytes < tflm_arena(model).bytes


def test_bench_prints_an_emulated_cost(cli, arm, tmp_path):
    model = Network((12, 12, 1)).conv(8).pool().dense(4).save(tmp_path / "model.tflite")
    text = cli("bench", model.name, "--target", "cortex-m4").stdout
    assert "emulated cortex-m4" in text
    assert "CONV_2D + MAX_POOL_2D" in text
    assert max(map(len, text.splitlines())) <= 80
    assert '"emulated": true' in cli("bench", model, "--target", "cortex-m0", "--json").stdout
    assert "cortex-m4" in cli("bench", model, "--target", "z80", code=2).stderr


def test_a_user_without_the_tools_is_told_what_to_install(cli, monkeypatch, tmp_path):
    model = Network((4,)).dense(2).save(tmp_path / "model.tflite")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert (
        "apt install gcc-arm-none-eabi"
        in cli("bench", model, "--target", "cortex-m4", code=2).stderr
    )
