"""TFLite models in LiteRT."""

from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.graph.model import Graph
from edgeclf.graph.read import read_graph
from edgeclf.runtimes.runner import Port, Runner, refusals

_KEEPS_VALUES = ("QUANTIZE", "DEQUANTIZE", "RESHAPE", "CAST")


def squashed(graph: Graph) -> bool:
    """Whether the output comes from a softmax or sigmoid."""
    layer = graph.output
    while layer.op in _KEEPS_VALUES and layer.inputs:
        layer = graph.layers[layer.inputs[0]]
    return layer.op in ("SOFTMAX", "LOGISTIC")


def port(details: dict[str, Any]) -> Port:
    """An entry of the interpreter's tensor details. The batch stays as the file stores it."""
    sizes = zip(details["shape"][1:], details["shape_signature"][1:], strict=True)
    shape = *details["shape"][:1], *(0 if free < 0 else size for size, free in sizes)
    dtype = np.dtype(details["dtype"])
    scale, zero_point = details["quantization"] if dtype.kind in "iu" else (0.0, 0)
    return Port(tuple(map(int, shape)), dtype.name, scale, zero_point)


class LiteRunner(Runner):
    def __init__(
        self, model: Path | bytes, contract: InputContract | None, threads: int, foreign: bool
    ) -> None:
        name = str(model) if isinstance(model, Path) else "The model"
        with refusals(name, "LiteRT"):
            graph = read_graph(model)
            content = model if isinstance(model, bytes) else model.read_bytes()
            self._interpreter = interpreter = Interpreter(
                model_content=content, num_threads=threads
            )
            (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
            super().__init__(
                name,
                port(source),
                port(result),
                contract,
                squashed=squashed(graph),
                quantized=graph.input.quant is not None,
                foreign=foreign,
            )
            self._source, self._result = source["index"], result["index"]
            if 0 in self.input.shape:
                interpreter.resize_tensor_input(self._source, (self.input.shape[0], *self.layout))
            interpreter.allocate_tensors()

    def invoke(self, inputs: NDArray[Any]) -> NDArray[Any]:
        with refusals(self.name, "LiteRT"):
            return self.in_batches(self._run, inputs)

    def _run(self, batch: NDArray[Any]) -> Any:
        self._interpreter.set_tensor(self._source, batch)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._result)
