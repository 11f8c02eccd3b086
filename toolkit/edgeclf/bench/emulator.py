"""The cost of a model's generated C on an emulated Cortex-M: instructions, flash and RAM."""

import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeclf.errors import InputError
from edgeclf.firmware import reference
from edgeclf.firmware.generate import synthetic_inputs, write_c
from edgeclf.firmware.support import generator_graph
from edgeclf.firmware.tools import MissingTool, find_tool, run_tool
from edgeclf.graph.cost import layer_macs

# QEMU's only Cortex-M0 board has 16 KB of RAM. An M3 runs the same instructions one for one.
BOARDS = {
    "cortex-m0": "mps2-an385",
    "cortex-m3": "mps2-an385",
    "cortex-m4": "mps2-an386",
    "cortex-m7": "mps2-an500",
}
_BOARD_BYTES = 2**22 - 2**16
_INSTALL = "On Debian: apt install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm"
_QEMU_OPTIONS = (
    *("-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none"),
    *("-semihosting-config", "enable=on,target=native", "-icount", "shift=7"),
)
_INSTRUCTIONS_A_TICK = 40 / 2**7  # the timer ticks every 40 ns, and an instruction takes 2^7


@dataclass(frozen=True)
class StepCost:
    """Layers that are fused run as one step, and are counted as one."""

    layers: tuple[int, ...]
    operators: tuple[str, ...]
    shape: tuple[int, ...]
    macs: int
    instructions: int


@dataclass(frozen=True)
class EmulatedCost:
    """Instructions are not cycles. `code_bytes` includes the library routines that the C calls."""

    file: Path
    target: str
    compiler: str
    instructions: int
    macs: int
    code_bytes: int
    weight_bytes: int
    arena_bytes: int
    stack_bytes: int
    steps: tuple[StepCost, ...]
    emulated: bool = True


def emulate(model: Path, target: str, *, portable: bool = False) -> EmulatedCost:
    """Build with plain `-O2` and run one inference. `portable` leaves out the DSP kernels."""
    graph = generator_graph(model)
    image = synthetic_inputs(graph)[:1]
    cost, outputs = run_emulated(model, target, image, *(["-DEDGECLF_PORTABLE"] * portable))
    if (outputs[0] != reference.run(graph, image)).any():
        raise RuntimeError(f"{cost.compiler} built C for {target} that gives wrong outputs")
    return cost


def run_emulated(
    model: Path, target: str, inputs: NDArray[np.int8], *flags: str
) -> tuple[EmulatedCost, NDArray[np.int8]]:
    """The cost of the first input, and a row of outputs for each. `flags` go to the compiler."""
    if target not in BOARDS:
        raise InputError(f"--target {target} is unknown; expected one of {', '.join(BOARDS)}.")
    compiler, size, qemu = (
        find_tool((name,), _INSTALL)
        for name in ("arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm")
    )
    gcc, graph = (compiler, "-O2", f"-mcpu={target}", "-mthumb"), generator_graph(model)
    with tempfile.TemporaryDirectory() as name:
        folder, harness = Path(name), Path(__file__).with_suffix(".c")
        if not Path(run_tool(folder, *gcc, "-print-file-name=libc.a").strip()).is_absolute():
            raise MissingTool(f"arm-none-eabi-gcc has no C library. {_INSTALL}")
        program = write_c(graph, folder)
        run_tool(
            folder, *gcc, *flags, "-nostdlib", "-r", "model.c", "-lc", "-lgcc", "-o", "model.o"
        )
        sections = run_tool(folder, size, "-A", "model.o")
        code, weights = (_section_bytes(sections, kind) for kind in ("text", "rodata"))
        buffers = inputs[0].size + math.prod(graph.output.shape)
        if max(code + weights, program.arena_bytes + buffers) > _BOARD_BYTES:
            raise InputError(f"{model} outgrows the emulated board's 4 MB of flash or of RAM.")
        link = "-nostartfiles", "-T", harness.with_suffix(".ld"), "-o", "image.elf"
        run_tool(folder, *gcc, "-I.", harness, "model.o", *link)
        (folder / "inputs").write_bytes(inputs.tobytes())
        run_tool(folder, qemu, "-M", BOARDS[target], *_QEMU_OPTIONS, "-kernel", "image.elf")
        stack, idle, whole, *ticks = np.fromfile(folder / "counts", "<u4").tolist()
        outputs = np.fromfile(folder / "outputs", np.int8).reshape(len(inputs), -1)
        version = run_tool(folder, compiler, "-dumpversion").strip()
    whole += round((sum(ticks) - whole) / 2**32) * 2**32  # the timer wraps
    total, *counts = (round((each - idle) * _INSTRUCTIONS_A_TICK) for each in (whole, *ticks))
    steps = tuple(
        StepCost(
            layers,
            tuple(graph.layers[i].op for i in layers),
            graph.layers[layers[-1]].shape,
            sum(layer_macs(graph.layers[i]) for i in layers),
            count,
        )
        for layers, count in zip(program.steps, counts, strict=True)
    )
    built, macs = f"arm-none-eabi-gcc {version} -O2", sum(step.macs for step in steps)
    sizes = code, weights, program.arena_bytes, stack
    return EmulatedCost(model, target, built, total, macs, *sizes, steps), outputs


def _section_bytes(listing: str, kind: str) -> int:
    return sum(map(int, re.findall(rf"^\.{kind}\S*\s+(\d+)", listing, re.MULTILINE)))
