"""The RAM that TFLite Micro needs for a model."""

import importlib.util
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from edgeclf.errors import InputError
from edgeclf.graph.cost import peak_activation_bytes
from edgeclf.graph.model import DENSE, WEIGHTED, Graph
from edgeclf.graph.read import read_graph

MAX_BYTES = 2**28
_SECONDS = 60


@dataclass(frozen=True)
class Arena:
    """With the reference kernels. A 32-bit device needs a little less than is `measured` here."""

    bytes: int
    measured: bool


def tflm_arena(model: Path) -> Arena:
    """Ask the `tflite-micro` wheel or, where it is not installed, estimate from the graph."""
    estimate = estimated_arena(read_graph(model))
    if importlib.util.find_spec("tflite_micro") is None or estimate > MAX_BYTES:
        return Arena(estimate, measured=False)
    limit = 4 * estimate + model.stat().st_size + 2**20
    command = [sys.executable, "-P", "-m", f"{__package__}.probe", str(model), str(limit)]
    try:
        probe = subprocess.run(command, capture_output=True, errors="replace", timeout=_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{model} is damaged: it hangs TFLite Micro.") from error
    if probe.returncode:
        reason = probe.stderr.partition("Traceback")[0].strip().partition("\n")[0]
        raise InputError(f"TFLite Micro cannot load {model}: {reason[:200] or 'it crashes'}")
    return Arena(int(probe.stdout), measured=True)


def estimated_arena(graph: Graph) -> int:
    """A little more than a 64-bit build needs."""
    return _tensor_bytes(graph) + 1024 + 320 * len(graph.layers)


def least_arena(graph: Graph) -> int:
    """A little less than a 32-bit build needs."""
    return _tensor_bytes(graph) + 256 + 128 * len(graph.layers)


def _tensor_bytes(graph: Graph) -> int:
    """The tensors that are alive at once, and a multiplier and a shift for each channel."""
    channels = sum(
        layer.shape[-1] if layer.op != DENSE else len(layer.weights.quant.scale)
        for layer in graph.layers
        if layer.op in WEIGHTED and layer.shape and layer.weights and layer.weights.quant
    )
    return peak_activation_bytes(graph) + 8 * channels
