"""`export`: a run or a user's model in, a gated bundle out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from edgeclf.bundle import EXPORTED, MANIFEST, Bundle, Manifest, sha256
from edgeclf.errors import InputError
from edgeclf.folders import check_replaceable, publish, staging
from edgeclf.graph.ends import as_logits, with_softmax
from edgeclf.graph.lean import lean
from edgeclf.graph.model import WEIGHTED
from edgeclf.graph.read import read_graph
from edgeclf.pipeline.subject import Source, Subject, locate_source, open_subject, source_name
from edgeclf.progress import say
from edgeclf.records import Record, write_record
from edgeclf.verify.api import verify_bundle
from edgeclf.verify.gate import Limits, Verdict

_LIBRARIES = ("edgeclf", "tensorflow", "keras", "tf2onnx", "ai-edge-litert", "onnxruntime")


@dataclass(frozen=True, eq=False)
class Exported:
    """If the `verdict` failed, `bundle` is the rejected one, beside the place it was meant for."""

    bundle: Bundle
    verdict: Verdict


def export(
    source: Source | Subject = None,
    data: str | None = None,
    *,
    int8: bool = False,
    out: Path | None = None,
    seed: int | None = None,
    stage: Literal["newest", "baseline"] = "newest",
    logits: bool = False,
    calibration: int | None = None,
    qat: bool | None = None,
    limits: Limits | None = None,
    extras: Mapping[str, str] | None = None,
) -> Exported:
    """Write a bundle to `out`, by default `exported/NAME`, if it passes the gate.

    `calibration` is a number of training images. If int8 strays from float, a model that edgeclf
    trained or pruned gets quantization-aware training; `qat` allows or forbids it for any model.
    `extras` are further text files for the bundle, by name.
    """
    limits = limits or Limits()
    found = source if isinstance(source, Subject) else locate_source(source)
    name = found.record.name if isinstance(found, Subject) else source_name(found)
    out = out or EXPORTED / (name if int8 else f"{name}-float")
    check_replaceable(out, MANIFEST)
    if qat and not int8:
        raise InputError("--qat trains for int8; add --int8.")
    subject = (
        found if isinstance(found, Subject) else open_subject(found, data, seed, for_pruning=False)
    )
    if stage == "baseline":
        record = subject.record.model_copy(update={"pruning": ()})
        subject = replace(subject, record=record, pruned=None)

    from edgeclf.training.onnx_export import to_onnx

    model = subject.pruned or as_logits(subject.baseline)
    details: dict[str, Any] = {"precision": "float"}
    if int8:
        tflite, details = _quantized(subject, model, not logits, calibration, qat, limits)
    else:
        tflite = lean(model if logits else with_softmax(model))
    onnx = to_onnx(tflite, takes_pixels=subject.record.input.dtype == "uint8")

    with staging(out) as folder:
        manifest = Manifest(
            **subject.record_for(folder).model_dump(include=set(Record.model_fields)),
            **details,
            outputs="logits" if logits else "probabilities",
            versions={library: version(library) for library in _LIBRARIES},
        )
        bundle = Bundle(folder, manifest)
        contents = tflite, onnx, subject.baseline, manifest.labels_text
        for path, content in zip(bundle.files, contents, strict=True):
            path.write_bytes(content)
        for file, text in (extras or {}).items():
            (folder / file).write_text(text, encoding="utf-8")
        hashes = {path.name: sha256(path) for path in bundle.files}
        manifest = manifest.model_copy(update={"sha256": hashes})
        verdict = verify_bundle(Bundle(folder, manifest), data=subject.dataset, limits=limits)
        manifest = manifest.model_copy(update={"gate": verdict.to_json()})
        write_record(manifest, folder / MANIFEST)
        published = publish(folder, out, MANIFEST, rejected=not verdict.passed)
    return Exported(Bundle(published, manifest), verdict)


def _quantized(
    subject: Subject,
    model: bytes,
    softmax: bool,
    calibration: int | None,
    qat: bool | None,
    limits: Limits,
) -> tuple[bytes, dict[str, Any]]:
    from edgeclf.compress.int8 import CALIBRATION_IMAGES, Quantizer

    record = subject.record
    images = calibration or CALIBRATION_IMAGES
    quantizer = Quantizer(subject.dataset, record.input, record.seed, images, softmax)
    best = quantizer.post_training(model)
    if best.strays(limits):
        say(f"int8 loses {best.drift.accuracy_loss.points:.1f} points outside the test split.")
        if qat or (qat is None and (record.recipe or subject.pruned)):
            trained = quantizer.with_training(model, best)
            best = min(best, trained, key=lambda attempt: attempt.drift.accuracy_loss.points)
        elif qat is None:
            say("--qat would retrain the model to make up for it.")
    say(f"Quantization: {best.method}.")
    layers = read_graph(best.tflite).layers
    kernels = [layer.kernel for layer in layers if layer.op in WEIGHTED and layer.weights]
    zeros = sum(int((kernel == 0).sum()) for kernel in kernels)
    sparsity = round(zeros / max(1, sum(kernel.size for kernel in kernels)), 4)
    return best.tflite, {"precision": "int8", "quantization": best.method, "sparsity": sparsity}
