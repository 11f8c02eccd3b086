"""Classify image files with a bundle."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgeclf.bundle import Bundle, sha256
from edgeclf.data.inputs import read_inputs
from edgeclf.errors import InputError, valid_text
from edgeclf.runtimes.runner import open_runner


@dataclass(frozen=True)
class Prediction:
    """`probabilities` has every class, in the model's order. A tie goes to the first."""

    file: str
    label: str
    probabilities: dict[str, float]


def predict(
    bundle: Bundle,
    paths: Iterable[Path | str],
    *,
    invert: bool = False,
    model: Literal["tflite", "onnx", "baseline"] = "tflite",
) -> list[Prediction]:
    """Classify image files, and those in folders, with the preprocessing that training used.

    `invert` swaps black and white, for dark drawings on white paper.
    """
    manifest = bundle.manifest
    file = {"tflite": bundle.tflite, "onnx": bundle.onnx, "baseline": bundle.baseline}[model]
    if sha256(file) != manifest.sha256.get(file.name):
        raise InputError(f"{file} is not the file that was exported; restore it, or export again.")
    runner = open_runner(file, manifest.input)
    predictions = []
    for name, image in read_inputs(paths, manifest.input, invert=invert):
        scores = runner.probabilities(image)[0]
        if len(scores) != len(manifest.labels):
            raise InputError(f"{file} has {len(scores)} outputs, not one for each label.")
        probabilities = dict(zip(manifest.labels, scores.tolist(), strict=True))
        label = manifest.labels[scores.argmax()]
        predictions.append(Prediction(valid_text(name), label, probabilities))
    return predictions
