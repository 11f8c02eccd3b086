"""The run folder: a float baseline, and the pruned stage made from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgeclf.bundle import sha256
from edgeclf.errors import InputError
from edgeclf.folders import the_only
from edgeclf.records import Record, read_record

RUNS = Path("runs")
RECORD = "run.json"
BASELINE, PRUNED, PRUNED_MODEL = "baseline.tflite", "pruned", "model.tflite"


class RunRecord(Record):
    """The pruned stage has a record of its own, whose hash ties it to the baseline it came from."""

    stage: Literal["baseline", "pruned"] = "baseline"
    baseline_sha256: str


@dataclass(frozen=True)
class Run:
    """`record` is the newest stage's."""

    folder: Path
    record: RunRecord

    @property
    def baseline(self) -> Path:
        return self.folder / BASELINE

    @property
    def pruned(self) -> Path | None:
        """The pruned float model, which gives logits; None if there is none or nothing could go."""
        kept_whole = not any(step.chosen for step in self.record.pruning[1:])
        return None if kept_whole else self.folder / PRUNED / PRUNED_MODEL


def find_run(folder: Path | str | None) -> Path | None:
    """A run's folder, by path or name; with neither, the only one in `runs/`."""
    if folder is None:
        return the_only(RUNS, RECORD, "run", "`edgeclf train`")
    return next((path for path in (Path(folder), RUNS / folder) if (path / RECORD).is_file()), None)


def open_run(folder: Path) -> Run:
    record = read_record(RunRecord, folder / RECORD)
    if record.stage == "pruned":
        raise InputError(f"{folder} is a stage of a run; name the run, {folder.parent}.")
    if sha256(folder / BASELINE) != record.baseline_sha256:
        raise InputError(
            f"{folder / BASELINE} is not the model that {RECORD} records; train again."
        )
    if (folder / PRUNED / RECORD).is_file():
        pruned = read_record(RunRecord, folder / PRUNED / RECORD)
        if pruned.baseline_sha256 != record.baseline_sha256:
            raise InputError(f"{folder / PRUNED} came from another baseline; delete it.")
        record = pruned
    return Run(folder, record)
