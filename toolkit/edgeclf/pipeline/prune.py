"""`prune`: a run or a user's model in, the run's pruned stage out."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edgeclf.data.splits import keeping_validation
from edgeclf.folders import check_replaceable, publish, staging
from edgeclf.graph.ends import as_logits
from edgeclf.graph.read import read_graph
from edgeclf.pipeline.subject import Source, Subject, locate_source, open_subject, source_name
from edgeclf.pipeline.train import save_baseline
from edgeclf.progress import say
from edgeclf.recipe import Augment, Student
from edgeclf.records import PruningStep, write_record
from edgeclf.runs import PRUNED, PRUNED_MODEL, RECORD, RUNS
from edgeclf.verify.gate import Limits

if TYPE_CHECKING:
    from edgeclf.compress.workshop import Workshop


def prune(
    source: Source | Subject = None,
    data: str | None = None,
    *,
    out: Path | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    sparsity: float = 0.0,
    prune_only: bool | None = None,
    student: Student | None = None,
    limits: Limits | None = None,
) -> Subject:
    """Remove channels and distil, as far as `limits` allow on validation data.

    The result goes into the run, or into `out`. Pools also become strides, and a new network
    competes, unless `prune_only`, which is the default for a user's model. A `student`, or the
    recipe's, is trained instead of all that. `epochs` is for each network tried.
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

    from edgeclf.compress.prune import Pruning, prune_graph, train_student

    pruned, steps = None, tuple[PruningStep, ...]()
    if obstacle := why_not_prunable(subject):
        say(f"{obstacle} The model is kept whole.")
    else:
        recipe = subject.record.recipe or {}
        if not student and recipe.get("student"):
            student = Student(**recipe["student"])
        validation = student.validation if student else None
        workshop = open_workshop(subject, limits or Limits(), validation)
        if student:
            best = train_student(workshop, student)
        else:
            reshape = bool(recipe.get("layers")) if prune_only is None else not prune_only
            best = prune_graph(workshop, Pruning(epochs, sparsity, reshape))
        pruned, steps = workshop.outcome(best)
        if pruned is None:
            say("Nothing can go without risking the gate, so the model is kept whole.")
    record = subject.record.model_copy(update={"stage": "pruned", "pruning": steps})
    subject = saved_as_run(replace(subject, record=record, pruned=pruned), out)
    with staging(out / PRUNED) as folder:
        if pruned:
            (folder / PRUNED_MODEL).write_bytes(pruned)
        write_record(subject.record_for(out), folder / RECORD)
        publish(folder, out / PRUNED, RECORD)
    return subject


def why_not_prunable(subject: Subject) -> str | None:
    if unsupported := read_graph(as_logits(subject.baseline)).unsupported:
        return f"Pruning cannot slice or retrain {', '.join(unsupported)}."
    if not len(subject.dataset.val):
        return "There are no validation images to judge a smaller network by."
    return None


def open_workshop(subject: Subject, limits: Limits, validation: int | None = None) -> "Workshop":
    """With `validation`, all the validation images but that many are trained on."""
    from edgeclf.compress.workshop import Workshop

    record, teacher = subject.record, read_graph(as_logits(subject.baseline))
    augment = Augment(**(record.recipe or {}).get("augment", {}))
    dataset = keeping_validation(subject.dataset, validation) if validation else subject.dataset
    return Workshop(teacher, dataset, record.input, augment, limits, record.seed)


def saved_as_run(subject: Subject, out: Path) -> Subject:
    """Write the baseline to `out`, unless that is its run already."""
    if subject.folder is None or subject.folder.resolve() != out.resolve():
        with staging(out) as folder:
            for trained in subject.folder.glob("model.*") if subject.folder else ():
                shutil.copy(trained, folder)
            save_baseline(subject, folder)
            publish(folder, out, RECORD)
    return replace(subject, folder=out)
