"""`prune`: a run or a user's model in, the run's pruned stage out."""

import shutil
from dataclasses import replace
from pathlib import Path

from edgeclf.folders import check_replaceable, publish, staging
from edgeclf.pipeline.subject import Source, Subject, locate_source, open_subject, source_name
from edgeclf.pipeline.train import save_baseline
from edgeclf.progress import say
from edgeclf.recipe import Augment
from edgeclf.records import write_record
from edgeclf.runs import PRUNED, PRUNED_MODEL, RECORD, RUNS
from edgeclf.verify.gate import Limits


def prune(
    source: Source | Subject = None,
    data: str | None = None,
    *,
    out: Path | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    sparsity: float = 0.0,
    prune_only: bool | None = None,
    limits: Limits | None = None,
) -> Subject:
    """Remove channels and distil, as far as `limits` allow on validation data.

    The result goes into the run, or into `out`. A recipe's pools also become strides unless
    `prune_only`, which is the default for a user's model. `epochs` is for each network tried.
    `sparsity` zeroes that share of the weights that are left, which shrinks only the gzip size.
    """
    if isinstance(source, Subject):
        subject, out = source, out or source.folder or RUNS / source.record.name
    else:
        found = locate_source(source)
        out = out or (found if isinstance(found, Path) else RUNS / source_name(found))
        if out != found:
            check_replaceable(out, RECORD)
        subject = open_subject(found, data, seed, for_pruning=True)

    from edgeclf.compress.prune import EPOCHS, Pruning, prune_model

    record, recipe = subject.record, subject.record.recipe or {}
    settings = Pruning(
        epochs=epochs or EPOCHS,
        sparsity=sparsity,
        strided=bool(recipe.get("layers")) if prune_only is None else not prune_only,
        augment=Augment(**recipe.get("augment", {})),
    )
    pruned, steps = prune_model(
        subject.baseline, subject.dataset, record.input, settings, limits or Limits(), record.seed
    )
    if pruned is None:
        say("Nothing can go without risking the gate, so the model is kept whole.")
    record = record.model_copy(update={"stage": "pruned", "pruning": steps})
    subject = replace(subject, record=record, pruned=pruned)
    if subject.folder is None or subject.folder.resolve() != out.resolve():
        with staging(out) as folder:
            for trained in subject.folder.glob("model.*") if subject.folder else ():
                shutil.copy(trained, folder)
            save_baseline(subject, folder)
            publish(folder, out, RECORD)
    with staging(out / PRUNED) as folder:
        if pruned:
            (folder / PRUNED_MODEL).write_bytes(pruned)
        write_record(subject.record_for(out), folder / RECORD)
        publish(folder, out / PRUNED, RECORD)
    return replace(subject, folder=out)
