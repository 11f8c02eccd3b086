"""The bundle: exported models, their float baseline, and the manifest that describes them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from edgeclf.errors import InputError
from edgeclf.folders import the_only
from edgeclf.records import Record, read_record

EXPORTED = Path("exported")
MANIFEST = "manifest.json"


class Manifest(Record):
    """File names follow from `precision`, so a manifest cannot point outside its bundle.

    `sha256` is keyed by file name. `quantization` names the method, and `sparsity` is the
    share of int8 weights that are zero. `gate` is the verdict at export, for the record only.
    """

    precision: Literal["int8", "float"]
    outputs: Literal["probabilities", "logits"] = "probabilities"
    quantization: str | None = None
    sparsity: float | None = None
    versions: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    sha256: dict[str, str] = {}  # noqa: RUF012
    gate: dict[str, Any] | None = None

    @property
    def labels_text(self) -> bytes:
        return "".join(f"{label}\n" for label in self.labels).encode()


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @property
    def tflite(self) -> Path:
        return self.folder / f"model.{self.manifest.precision}.tflite"

    @property
    def onnx(self) -> Path:
        return self.folder / f"model.{self.manifest.precision}.onnx"

    @property
    def baseline(self) -> Path:
        return self.folder / "baseline.tflite"

    @property
    def labels_file(self) -> Path:
        return self.folder / "labels.txt"

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the manifest holds a hash of."""
        return self.tflite, self.onnx, self.baseline, self.labels_file


def open_bundle(folder: Path | str | None = None) -> Bundle:
    """Open a bundle by its folder or its name; with neither, the only one in `exported/`."""
    if folder is None:
        folder = the_only(EXPORTED, MANIFEST, "bundle", "`edgeclf run` or `edgeclf export`")
    for path in (Path(folder), EXPORTED / folder):
        if (path / MANIFEST).is_file():
            return Bundle(path, read_record(Manifest, path / MANIFEST))
    raise InputError(f"{folder} is not a bundle: expected a folder that holds {MANIFEST}.")


def bundle_of(file: Path) -> Bundle | None:
    """The bundle that `file` is part of, if any."""
    try:
        bundle = open_bundle(file.parent)
    except InputError:  # no manifest, or another tool's
        return None
    return bundle if file in bundle.files else None


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
