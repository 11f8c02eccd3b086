"""The model files that a user names, in either format."""

from pathlib import Path

from edgeclf.errors import InputError
from edgeclf.graph.listing import Listing

_SUFFIXES = (".tflite", ".onnx")


def model_files(target: Path | None) -> tuple[Path, ...]:
    """A file itself, or a bundle's .tflite, .onnx and baseline; None is the only bundle."""
    if target and not target.is_dir() and (target.exists() or target.suffix.lower() in _SUFFIXES):
        return (target,)
    from edgeclf.bundle import open_bundle

    bundle = open_bundle(target)
    return bundle.tflite, bundle.onnx, bundle.baseline


def list_model(file: Path) -> Listing:
    """Each format's library is slow to import, so only the one that is needed is loaded."""
    if not file.is_file():
        raise InputError(f"There is no file {file}; expected a .tflite or .onnx file, or a bundle.")
    if file.suffix.lower() == ".onnx":
        from edgeclf.graph.onnx_listing import list_onnx

        return list_onnx(file)
    from edgeclf.graph.tflite_listing import list_tflite

    return list_tflite(file)
