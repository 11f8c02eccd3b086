"""A TFLite file with nothing that inference does not read."""

from ai_edge_litert import schema_py_generated as schema

from edgeclf.graph.flatbuffer import pack, unpack


def lean(model: bytes) -> bytes:
    """Drop names (but the input's and output's), metadata, signatures and empty buffers."""
    parsed = unpack(model)
    buffers = [schema.BufferT()]
    for subgraph in parsed.subgraphs:
        subgraph.name = None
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
