"""`run`: the whole job."""

from dataclasses import dataclass
from pathlib import Path

from edgeclf.bench.api import Timing, bench_files
from edgeclf.bundle import EXPORTED, MANIFEST, Bundle
from edgeclf.folders import check_replaceable
from edgeclf.pipeline.export import export
from edgeclf.pipeline.prune import prune
from edgeclf.pipeline.train import train
from edgeclf.recipe import Recipe, load_recipe
from edgeclf.report.api import write_report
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
    start = (
        source
        if isinstance(source, UserModel)
        else train(source, data, seed=seed, epochs=epochs, size=size, labels=labels).subject
    )
    subject = prune(
        start,
        data,
        seed=seed,
        epochs=epochs,
        sparsity=sparsity,
        prune_only=prune_only,
        limits=limits,
    )
    exported = export(subject, int8=True, out=out, logits=logits, qat=qat, limits=limits)
    bundle, verdict = exported.bundle, exported.verdict
    timings = bench_files((bundle.baseline, bundle.tflite, bundle.onnx), seconds=_BENCH_SECONDS)
    report = write_report(bundle, data=subject.dataset, verdict=verdict, timings=timings)
    return Outcome(subject.folder, bundle, verdict, timings, report)
