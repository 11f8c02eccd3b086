"""The account of how a model was made, which runs and bundles both store."""

import json
from operator import le
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import ValidationError

from edgeclf.contract import InputContract, SplitPlan, Value
from edgeclf.errors import InputError, describe

FORMAT_VERSION = 1


class DataRecord(Value):
    """`source` is a built-in name, or a path relative to the folder that holds this record.

    `seen` packs short hashes of training and validation images, so that none is used as a test.
    """

    source: str
    plan: SplitPlan
    fingerprints: dict[str, str]
    images: dict[str, int]
    seen: str = ""


class Epoch(Value):
    loss: float
    accuracy: float
    val_loss: float
    val_accuracy: float


class PruningStep(Value):
    """One network that pruning tried. Accuracy is on validation images, as a share."""

    widths: tuple[int, ...]
    int8_bytes: int
    macs: int
    val_accuracy: float
    holds: bool
    chosen: bool = False
    family: str = "pruned"


class Candidate(Value):
    """One network that a search tried. Only a `finalist` was trained in full.

    `latency` is in µs, or in emulated instructions if the search had a target.
    """

    family: str
    widths: tuple[int, ...]
    int8_bytes: int
    latency: float
    val_accuracy: float
    finalist: bool = False
    chosen: bool = False

    @property
    def title(self) -> str:
        return " ".join(map(str, (self.family, *self.widths)))


class SearchRecord(Value):
    command: str
    target: str | None = None
    candidates: tuple[Candidate, ...]

    @property
    def latency_unit(self) -> str:
        return "Emulated instructions" if self.target else "µs"

    @property
    def frontier(self) -> tuple[Candidate, ...]:
        """By size: the finalists, and the trials that no other trial beats on all three counts."""
        trials = [one for one in self.candidates if not one.finalist]
        scores = [(one.int8_bytes, one.latency, -one.val_accuracy) for one in trials]
        unbeaten = [
            one
            for one, ours in zip(trials, scores, strict=True)
            if not any(theirs != ours and all(map(le, theirs, ours)) for theirs in scores)
        ]
        finalists = [one for one in self.candidates if one.finalist]
        return tuple(sorted(unbeaten + finalists, key=lambda one: (one.finalist, one.int8_bytes)))


class Record(Value):
    written_by: Literal["edgeclf"] = "edgeclf"
    format_version: int = FORMAT_VERSION
    name: str
    labels: tuple[str, ...]
    input: InputContract
    data: DataRecord
    seed: int
    recipe: dict[str, Any] | None = None
    history: tuple[Epoch, ...] = ()
    pruning: tuple[PruningStep, ...] = ()
    search: SearchRecord | None = None


R = TypeVar("R", bound=Record)


def read_record(kind: type[R], path: Path) -> R:
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format_version") if isinstance(fields, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this edgeclf reads up to "
                f"{FORMAT_VERSION}: upgrade edgeclf."
            )
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {describe(error)}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


def write_record(record: Record, path: Path) -> None:
    path.write_text(record.model_dump_json(indent=2) + "\n", encoding="utf-8")
