"""The device's arithmetic on this machine: the portable C, compiled and loaded."""

import ctypes
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.firmware.ends import port
from edgeclf.firmware.generate import write_c
from edgeclf.firmware.support import generator_graph, integer_graph
from edgeclf.firmware.tools import find_tool, run_tool
from edgeclf.runtimes.litert import squashed
from edgeclf.runtimes.runner import Runner


def host_compiler() -> str:
    names = "gcc", "clang", "cc"  # not $CC, which is a cross-compiler for many who write firmware
    return find_tool(names, "Install a C compiler: gcc or clang.")


class CompiledRunner(Runner):
    """Gives what the generated C and TFLite Micro give, which LiteRT rounds differently.

    Raises `MissingTool` without a C compiler, and `UnsupportedOperator` as the generator does.
    """

    def __init__(self, model: Path, contract: InputContract | None = None) -> None:
        compiler, stored, graph = host_compiler(), integer_graph(model), generator_graph(model)
        super().__init__(
            str(model),
            port(stored.input),
            port(stored.output),
            contract,
            squashed=squashed(graph),
            quantized=True,
        )
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            folder = Path(name)
            program = write_c(graph, folder)
            run_tool(folder, compiler, "-O3", "-shared", "-fPIC", "model.c", "-o", "model.so")
            self._invoke = ctypes.CDLL(str(folder / "model.so")).model_invoke
        self._invoke.argtypes, self._invoke.restype = [ctypes.c_void_p] * 3, None
        self._arena = np.empty(program.arena_bytes // 4, np.uint32)

    def invoke(self, inputs: NDArray[Any]) -> NDArray[Any]:
        rows = _flipped(inputs.reshape(len(inputs), np.prod(self.input.shape)), self.input.dtype)
        outputs = np.empty((len(rows), np.prod(self.output.shape)), np.int8)
        for row, output in zip(rows, outputs, strict=True):
            self._invoke(row.ctypes.data, output.ctypes.data, self._arena.ctypes.data)
        return _flipped(outputs, self.output.dtype).view(self.output.dtype)


def _flipped(values: NDArray[Any], dtype: str) -> NDArray[np.uint8]:
    """The C is int8 throughout: a uint8 tensor differs from its twin in the top bit."""
    return np.ascontiguousarray(values).view(np.uint8) ^ np.uint8(0x80 if dtype == "uint8" else 0)
