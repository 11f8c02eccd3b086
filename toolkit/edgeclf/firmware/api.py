"""Write both ways of running a model on a microcontroller."""

import json
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

from edgeclf.bundle import Bundle, sha256
from edgeclf.contract import InputContract, Scaling
from edgeclf.data.labels import MAX_CLASSES
from edgeclf.errors import InputError
from edgeclf.firmware.arena import Arena, estimated_arena, tflm_arena
from edgeclf.firmware.ends import describe_ends
from edgeclf.firmware.generate import write_c
from edgeclf.firmware.support import generator_graph, integer_graph
from edgeclf.firmware.tflm import write_tflm
from edgeclf.folders import check_replaceable, publish, staging
from edgeclf.graph.listing import Listing
from edgeclf.graph.micro import obstacles
from edgeclf.graph.model import Graph, UnsupportedOperator
from edgeclf.graph.tflite_listing import list_tflite

FIRMWARE = Path("firmware")
MARKER = "firmware.json"
_AS_INT8 = " The file's uint8 tensors are int8 here: each value is 128 less."


@dataclass(frozen=True)
class Firmware:
    """`c_arena_bytes` is None where `unsupported` says why there is no `c/`.

    `tflm_arena_bytes` is `tflm_need` with headroom. `input` says how pixels become the input.
    """

    folder: Path
    prefix: str
    input: str
    c_arena_bytes: int | None
    unsupported: str | None
    tflm_arena_bytes: int
    tflm_need: Arena
    tflm_warnings: tuple[str, ...]


def write_firmware(
    source: Bundle | Path,
    out: Path | None = None,
    *,
    prefix: str = "model",
    labels: tuple[str, ...] | None = None,
    scaling: Scaling | None = None,
    rejected: bool = False,
) -> Firmware:
    """Write `out/c/` and `out/tflm/` for a bundle or an integer-only `.tflite`.

    `labels` and `scaling` describe a bare file; a bundle has its own. `rejected` writes beside
    `out`, and leaves it as it is. This runs no gate: see `verify_bundle`'s `target`.
    """
    out, prefix = output_folder(source, out), identifier(prefix)
    known: InputContract | Scaling | None = scaling
    if isinstance(source, Bundle):
        labels, known = source.manifest.labels, source.manifest.input
        source = source.tflite
    stored, listing = integer_graph(source), list_tflite(source)
    labels = _checked_labels(labels, stored, source)
    graph = unsupported = c_bytes = None
    try:
        graph = generator_graph(source)
    except UnsupportedOperator as error:
        unsupported = str(error)
    need, warnings = _under_tflm(listing, stored, unsupported)
    ends = describe_ends(stored, labels, known)
    with staging(out) as folder:
        tflm_bytes = write_tflm(listing, folder / "tflm", prefix, ends, need)
        if graph:
            c_ends = describe_ends(graph, labels, known)
            if "uint8" in (stored.input.dtype, stored.output.dtype):
                c_ends = replace(c_ends, mapping=c_ends.mapping + _AS_INT8)
            c_bytes = write_c(graph, folder / "c", prefix, c_ends).arena_bytes
        record = {"written_by": "edgeclf", "model": source.name, "sha256": sha256(source)}
        (folder / MARKER).write_text(json.dumps(record, indent=2) + "\n", encoding="ascii")
        out = publish(folder, out, MARKER, rejected=rejected)
    return Firmware(out, prefix, ends.mapping, c_bytes, unsupported, tflm_bytes, need, warnings)


def output_folder(source: Bundle | Path, out: Path | None) -> Path:
    """`out`, or `firmware/NAME`; refused if it holds what edgeclf did not write."""
    name = source.folder.resolve().name if isinstance(source, Bundle) else source.stem
    out = out or FIRMWARE / name.removesuffix(".int8")
    check_replaceable(out, MARKER)
    return out


def identifier(text: str) -> str:
    """A name that C and C++ both accept, and neither reserves."""
    name = "_".join(re.findall("[A-Za-z0-9]+", text))
    if not name:
        raise InputError(f"--prefix {text!r} has no ASCII letter or digit to make a C name of.")
    return f"model_{name}" if name[0].isdigit() else name


def _checked_labels(labels: tuple[str, ...] | None, graph: Graph, model: Path) -> tuple[str, ...]:
    """Without labels, the classes' numbers. One output is two classes, unless it is an index."""
    outputs = math.prod(graph.output.shape)
    if outputs == 1 and not graph.output.quant:
        return labels or ()
    classes = max(outputs, 2)
    if labels and len(labels) != classes:
        raise InputError(f"{model} has {classes} classes, but {len(labels)} labels; see --labels.")
    return labels or tuple(map(str, range(classes if classes <= MAX_CLASSES else 0)))


def _under_tflm(
    listing: Listing, graph: Graph, unsupported: str | None
) -> tuple[Arena, tuple[str, ...]]:
    """Its arena and its warnings. A model that neither it nor the C can run is refused."""
    model, found = listing.files[0], obstacles(listing)
    failures = [each.message for each in found if each.severity == "fails"]
    custom = any(operator.op.startswith("CUSTOM:") for operator in listing.operators)
    need = Arena(estimated_arena(graph), measured=False)
    if not failures and not custom:
        try:
            need = tflm_arena(model)
        except InputError as error:
            failures.append(str(error))
    if failures and unsupported and not custom:
        raise InputError(f"{model} runs neither way. {unsupported}\n{failures[0]}")
    return need, tuple(dict.fromkeys([*failures, *(each.message for each in found)]))
