"""Every activation inside a TFLite model, for calibration and for finding where noise enters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from edgeclf.graph.flatbuffer import unpack
from edgeclf.runtimes.litert import port
from edgeclf.runtimes.quiet import quiet
from edgeclf.runtimes.runner import Scores, refusals


def trace(model: bytes, inputs: NDArray[Any]) -> Iterator[dict[int, Scores]]:
    """For each input, the input tensor and every operator's output, dequantized, by tensor index.

    `inputs` has a row an image. Floats are quantized if the model's input is; anything else must
    have that input's type, as `Runner.encode` gives it. Activations keep their batch axis of 1.
    """
    with quiet(), refusals("The model", "LiteRT"):
        interpreter = Interpreter(
            model_content=model,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            experimental_preserve_all_tensors=True,
        )
        interpreter.allocate_tensors()
    subgraph = unpack(model).subgraphs[0]
    source = int(subgraph.inputs[0])
    wanted = {source} | {int(i) for operator in subgraph.operators or () for i in operator.outputs}
    ports = {d["index"]: port(d) for d in interpreter.get_tensor_details() if d["index"] in wanted}
    for row in inputs:
        values = ports[source].quantize(row) if row.dtype.kind == "f" else row
        interpreter.set_tensor(source, np.reshape(values, ports[source].shape))
        interpreter.invoke()
        yield {i: tensor.dequantize(interpreter.get_tensor(i)) for i, tensor in ports.items()}
