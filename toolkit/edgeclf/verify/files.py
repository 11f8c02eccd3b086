"""The gate's checks on files, which need no images."""

from collections.abc import Iterator
from pathlib import Path

from edgeclf.bundle import Bundle, sha256
from edgeclf.graph.precision import precision
from edgeclf.graph.read import read_graph
from edgeclf.verify.gate import Check

HASH, INTEGER_ONLY = "matches the manifest", "integer-only"


def hash_checks(bundle: Bundle) -> Iterator[Check]:
    """A file with no recorded hash fails too, so that deleting one cannot loosen the gate."""
    listed = bundle.manifest.labels_text.splitlines()
    for path in bundle.files:
        problem = None
        if not path.is_file():
            problem = "the file is missing"
        elif path.name not in bundle.manifest.sha256:
            problem = "the manifest has no hash for it"
        elif sha256(path) != bundle.manifest.sha256[path.name]:
            problem = "its SHA-256 differs from the manifest's"
        elif path == bundle.labels_file and path.read_bytes().splitlines() != listed:
            problem = "it lists other classes than the manifest, or another order"
        yield Check(HASH, path.name, not problem, problem or "same SHA-256")


def integer_check(model: Path, *, float_ends: bool) -> Check:
    """`float_ends` allows an input that is only quantized, and an output only dequantized."""
    graph, problem = read_graph(model), None
    floats = dict.fromkeys(layer.op for layer in graph.layers if "float" in layer.dtype)
    if (kind := precision(graph)) != "integer-only":
        floats.pop("INPUT", None)
        problem = f"the file is {kind}, not int8: float arithmetic in {', '.join(floats)}"
    elif floats and not float_ends:
        problem = "its input or output is float, not int8"
    return Check(INTEGER_ONLY, model.name, not problem, problem or "no float arithmetic")
