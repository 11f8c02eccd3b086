"""A TFLite file with nothing that inference does not read."""

from typing import Any

from ai_edge_litert import schema_py_generated as schema

from edgeclf.graph.flatbuffer import pack, unpack


def lean(model: bytes) -> bytes:
    """Drop names (but the input's and output's), metadata, signatures and all that is unused."""
    parsed = unpack(model)
    buffers = [schema.BufferT()]
    operators = [op for subgraph in parsed.subgraphs for op in subgraph.operators or ()]
    used = sorted({operator.opcodeIndex for operator in operators})
    parsed.operatorCodes = [parsed.operatorCodes[index] for index in used]
    for operator in operators:
        operator.opcodeIndex = used.index(operator.opcodeIndex)
    for subgraph in parsed.subgraphs:
        subgraph.name = None
        _drop_unused_tensors(subgraph)
        for tensor in subgraph.tensors:
            tensor.name, tensor.shapeSignature, tensor.hasRank = None, None, False
            if tensor.quantization and tensor.quantization.scale is None:
                tensor.quantization = None
            elif tensor.quantization:
                tensor.quantization.min = tensor.quantization.max = None
            data, tensor.buffer = parsed.buffers[tensor.buffer].data, 0
            if data is not None and len(data):
                tensor.buffer = len(buffers)
                buffers.append(schema.BufferT(data=data))
    main = parsed.subgraphs[0]
    main.tensors[main.inputs[0]].name, main.tensors[main.outputs[0]].name = "input", "output"
    parsed.buffers = buffers
    parsed.description = parsed.metadata = parsed.metadataBuffer = parsed.signatureDefs = None
    return pack(parsed)


def _drop_unused_tensors(subgraph: Any) -> None:
    lists = [
        (holder, field, [int(index) for index in indices])
        for holder in (subgraph, *(subgraph.operators or ()))
        for field in ("inputs", "outputs", "intermediates")
        if (indices := getattr(holder, field, None)) is not None
    ]
    used = sorted({index for *_, indices in lists for index in indices} - {-1})
    position = {-1: -1} | {old: new for new, old in enumerate(used)}
    subgraph.tensors = [subgraph.tensors[index] for index in used]
    for holder, field, indices in lists:
        setattr(holder, field, [position[index] for index in indices])
