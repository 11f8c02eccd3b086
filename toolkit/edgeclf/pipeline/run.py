"""`run`: the whole job."""

from dataclasses import dataclass, replace
from pathlib import Path

from edgeclf.bench.api import Timing, bench_files
from edgeclf.bundle import EXPORTED, MANIFEST, Bundle
from edgeclf.folders import check_replaceable
from edgeclf.pipeline.export import export
from edgeclf.pipeline.prune import prune, saved_as_run
from edgeclf.pipeline.subject import Subject, locate_source, open_subject
from edgeclf.pipeline.train import train
from edgeclf.recipe import Recipe, load_recipe
from edgeclf.report.api import REPORTS, check_report_path, write_report
from edgeclf.runs import RUNS
from edgeclf.training.user_model import UserModel, is_model
from edgeclf.verify.gate import Limits, Verdict

_BENCH_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class Outcome:
    """`timings` are the baseline's, the `.tflite`'s and the `.onnx`'s."""

    run: Path | None
    bundle: Bundle
    verdict: Verdict
    timings: tuple[Timing, ...]
    report: Path


def run(
    source: Recipe | UserModel | Path | str,
    data: str | None = None,
    *,
    out: Path | None = None,
    seed: int = 0,
    epochs: int | None = None,
    size: tuple[int, int] | None = None,
    labels: Path | None = None,
    sparsity: float = 0.0,
    prune_only: bool | None = None,
    logits: bool = False,
    qat: bool | None = None,
    limits: Limits | None = None,
) -> Outcome:
    """Train a recipe or take a model; then prune, export int8, verify, bench and report.

    `out` is the bundle's folder. `epochs` is for training, and for each network that pruning tries.
    """
    if isinstance(source, Path | str):
        path = Path(source)
        source = (
            UserModel(path, labels=labels, size=size) if is_model(path) else load_recipe(source)
        )
    check_replaceable(out or EXPORTED / source.name, MANIFEST)
    check_report_path(REPORTS / f"{source.name}.html")
    start: UserModel | Subject
    if isinstance(source, UserModel):
        start = source
    elif source.run:
        earlier = open_subject(locate_source(source.run), data, seed, for_pruning=True)
        renamed = replace(earlier, record=earlier.record.model_copy(update={"name": source.name}))
        start = saved_as_run(renamed, RUNS / source.name)
    else:
        start = train(source, data, seed=seed, epochs=epochs, size=size, labels=labels).subject
    subject = prune(
        start,
        data,
        seed=seed,
        epochs=epochs,
        sparsity=sparsity,
        prune_only=prune_only,
        student=source.student if isinstance(source, Recipe) else None,
        limits=limits,
    )
    exported = export(subject, int8=True, out=out, logits=logits, qat=qat, limits=limits)
    bundle, verdict = exported.bundle, exported.verdict
    timings = bench_files((bundle.baseline, bundle.tflite, bundle.onnx), seconds=_BENCH_SECONDS)
    report = write_report(bundle, data=subject.dataset, verdict=verdict, timings=timings)
    return Outcome(subject.folder, bundle, verdict, timings, report)
