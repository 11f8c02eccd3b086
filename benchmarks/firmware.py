"""The generated C on emulated Cortex-M cores, and its agreement with TFLite Micro.

Targets: half of CMSIS-NN's instructions and of TFLite Micro's code; no more arena than TFLite
Micro, and half where a Conv feeds a pool; the portable path at half of the reference kernels'
instructions; and not one output byte that differs. Every figure is a count, so load on the
machine changes none. A second argument is the number of random graphs, 200 by default.
"""

import math
import sys
import tempfile
from pathlib import Path

from edgeclf.bench.emulator import emulate
from edgeclf.cli.output import print_table
from edgeclf.firmware.arena import tflm_arena
from edgeclf.firmware.host import CompiledRunner
from edgeclf.graph.model import CONV, DENSE, DEPTHWISE
from tests.firmware.exactness import SHARED_MODELS, emulated, sanitized, shared_case
from tests.firmware.figures import EARLIER
from tests.firmware.networks import Network, extreme_inputs, mobilenet, random_network, tflite_micro


def against_earlier_figures(shared: Path) -> None:
    columns = []
    for name, earlier in EARLIER.items():
        model = shared / "models" / f"{name}.int8.tflite"
        cost, portable = (emulate(model, "cortex-m4", portable=each) for each in (False, True))
        columns.append(
            {
                "M4 instructions": f"{cost.instructions:,}",
                "  CMSIS-NN's over these": f"{earlier.cmsis_nn / cost.instructions:.2f}×",
                "Portable, M4": f"{portable.instructions:,}",
                "  reference over these": f"{earlier.reference / portable.instructions:.2f}×",
                "Portable, M0": f"{emulate(model, 'cortex-m0').instructions:,}",
                "Code bytes": f"{cost.code_bytes:,}",
                "  of TFLite Micro's": f"{cost.code_bytes / earlier.code_bytes:.0%}",
                "Arena bytes": f"{cost.arena_bytes:,}",
                "  of TFLite Micro's ": f"{cost.arena_bytes / earlier.arena_bytes:.0%}",
                "Weight bytes": f"{cost.weight_bytes:,}",
                "Stack bytes": f"{cost.stack_bytes:,}",
            }
        )
    names = [name.removeprefix("fashion-") for name in EARLIER]
    print_table(("Emulated", *names), [(row, *(c[row] for c in columns)) for row in columns[0]])


def other_shapes(folder: Path) -> None:
    odd = Network((30, 26, 3)).conv(13, stride=2).conv(21).pool().depthwise().conv(37, 1)
    for name, network in (
        ("MobileNet V1 0.25, 96×96", mobilenet()),
        ("Odd channel counts", odd.conv(27, padding="VALID").dense(7).add("SOFTMAX")),
        ("MLP 784-300-100-10", Network((784,)).dense(300, "RELU").dense(100, "RELU").dense(10)),
    ):
        model = network.save(folder / "model.tflite")
        cost = emulate(model, "cortex-m4")
        print(
            f"{name}: {cost.instructions:,} instructions, "
            f"{cost.instructions / cost.macs:.2f} a MAC; "
            f"code {cost.code_bytes:,}; arena {cost.arena_bytes:,} "
            f"(TFLite Micro on this host: {tflm_arena(model).bytes:,})"
        )
        for op in CONV, DEPTHWISE, DENSE:
            if steps := [step for step in cost.steps if step.operators[0] == op]:
                each = sum(step.instructions for step in steps) / sum(step.macs for step in steps)
                print(f"  {op}: {each:.2f} a MAC")


def agreement(shared: Path, folder: Path, graphs: int) -> None:
    for name in SHARED_MODELS:
        model, inputs = shared_case(shared, name)
        expected = tflite_micro(model, inputs)
        host, m4 = CompiledRunner(model).invoke(inputs), emulated(model, inputs)
        print(
            f"{name}, {len(inputs)} images: bytes that differ, "
            f"portable {(host != expected).sum()}, M4 {(m4 != expected).sum()}"
        )
    wrong = []
    for seed in range(graphs):
        network = random_network(seed)
        model = network.save(folder / "model.tflite")
        inputs = extreme_inputs(math.prod(network.graph.input.shape), seed)
        both = sanitized(model, inputs, folder, ("gcc", "clang")[seed % 2]), emulated(model, inputs)
        if (tflite_micro(model, inputs) != both).any():
            wrong.append(seed)
    print(f"{graphs} random graphs, on the M4 and under sanitizers: {len(wrong)} differ", *wrong)


def main(shared: Path, graphs: int = 200) -> None:
    with tempfile.TemporaryDirectory() as name:
        against_earlier_figures(shared)
        other_shapes(Path(name))
        agreement(shared, Path(name), graphs)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
