"""`search`: the best student within a budget, as a gated bundle."""

import hashlib
import os
import time
from dataclasses import replace
from pathlib import Path

import tomli_w

from edgeclf.bundle import EXPORTED, MANIFEST
from edgeclf.compress.budget import Budget, Cost
from edgeclf.data.dataset import Dataset
from edgeclf.data.provenance import data_record
from edgeclf.errors import InputError
from edgeclf.folders import check_replaceable
from edgeclf.graph.write import write_graph
from edgeclf.pipeline.export import Exported, export
from edgeclf.pipeline.prune import open_workshop, saved_as_run, why_not_prunable
from edgeclf.pipeline.subject import Subject, locate_source, open_subject, source_name
from edgeclf.pipeline.train import recipe_data, stored_form, train
from edgeclf.progress import say
from edgeclf.recipe import Recipe, Student, built_in_recipes, load_recipe
from edgeclf.records import SearchRecord
from edgeclf.runs import RECORD, RUNS, open_run
from edgeclf.training.user_model import UserModel
from edgeclf.verify.gate import Limits

RECIPE_FILE = "recipe.toml"
_SECONDS_TO_EXPORT = 5
_ENOUGH_VALIDATION = 4000


class NothingFits(Exception):
    """No network meets the budget. The message says what the nearest one needs."""


def search(
    source: Recipe | UserModel | Path | str,
    data: str | None = None,
    *,
    budget: Budget | None = None,
    minutes: float = 10,
    storage: str | None = None,
    out: Path | None = None,
    seed: int | None = None,
    size: tuple[int, int] | None = None,
    labels: Path | None = None,
    limits: Limits | None = None,
    command: str = "",
) -> Exported:
    """Export the most accurate student within `budget`, or with none the cheapest safe one.

    `minutes` covers everything, a recipe's baseline too. `storage` is the study's database, by
    default `runs/search.db`: the same call resumes from it, and other workers may share it.
    The bundle's `recipe.toml` makes the winner again, and its manifest records `command`.
    """
    deadline, budget = time.monotonic() + 60 * minutes, budget or Budget()
    limits = replace(limits or Limits(), flash=budget.flash, ram=budget.ram)
    if isinstance(source, Path | str):
        is_recipe = str(source).lower() in built_in_recipes() or str(source).endswith(".toml")
        found = load_recipe(source) if is_recipe else locate_source(source)
    else:
        found = source
    name = found.name if isinstance(found, Recipe) else source_name(found)
    out = out or EXPORTED / f"{name}-search"
    check_replaceable(out, MANIFEST)

    from edgeclf.compress.study import open_study, results

    if isinstance(found, Recipe):
        recipe = found.model_copy(update={"size": size or found.size})
        dataset = recipe_data(recipe, data, labels)
        _check_budget(dataset, budget)
        subject = _baseline(recipe, dataset, seed or 0)
    else:
        subject = open_subject(found, data, seed, for_pruning=True)
        _check_budget(subject.dataset, budget)
        subject = subject if subject.folder else saved_as_run(subject, RUNS / name)
    if obstacle := why_not_prunable(subject):
        raise InputError(obstacle)

    from edgeclf.compress import space
    from edgeclf.compress.search import Search

    record = subject.record
    # A recipe gives each machine a baseline of its own, whose weights differ in their last bits.
    identity = record.recipe or record.baseline_sha256, record.data.fingerprints, record.seed
    key = hashlib.sha256(repr((identity, budget, limits, space.VERSION)).encode()).hexdigest()[:16]
    with open_study(storage or str(RUNS / "search.db"), f"edgeclf-{key}", record.seed) as study:
        # Within a budget, the aim is accuracy and not a fine estimate of the risk at the gate.
        validation = _ENOUGH_VALIDATION if budget.is_set else None
        workshop = open_workshop(subject, limits, validation)
        winner = Search(workshop, budget, study, deadline - _SECONDS_TO_EXPORT).run()
        tried = tuple(
            r.candidate.model_copy(update={"chosen": r == winner}) for r in results(study)
        )
    if winner is None and budget.is_set:
        raise NothingFits("None of the networks tried fits this budget; loosen it a little.")
    if winner is None:
        say("No smaller network holds the gate, so the baseline is exported.")
    summary = SearchRecord(command=command, target=budget.target, candidates=tried)
    record = record.model_copy(update={"pruning": (), "search": summary})
    subject = replace(subject, record=record, pruned=winner.model if winner else None)
    student = winner and winner.student.model_copy(update={"validation": validation})
    extras = {RECIPE_FILE: _recipe_text(subject, student, out)} if student else {}
    return export(subject, int8=True, out=out, limits=limits, extras=extras)


def _check_budget(dataset: Dataset, budget: Budget) -> None:
    if not budget.is_set:
        return
    from edgeclf.compress.int8 import Quantizer
    from edgeclf.compress.space import smallest
    from edgeclf.compress.students import build_student

    contract = dataset.contract
    quantizer, classes = Quantizer(dataset, contract, 0), len(dataset.classes)
    graphs = (build_student(s, contract.shape, classes, 0) for s in smallest(contract.shape))
    costs = [Cost(quantizer.rough(write_graph(graph)), budget) for graph in graphs]
    if (nearest := min(costs, key=Cost.overshoot)).overshoot() > 1:
        raise NothingFits(f"No network fits this budget. The nearest needs {nearest}.")


def _baseline(recipe: Recipe, dataset: Dataset, seed: int) -> Subject:
    """The recipe's run, which is trained only if it is not there already."""
    if ((folder := RUNS / recipe.name) / RECORD).is_file():
        run = open_run(folder)
        images = data_record(dataset, run.record.data.plan, folder).fingerprints
        wanted = stored_form(recipe), seed, images
        made_by = run.record.recipe and stored_form(Recipe(**run.record.recipe))
        if (made_by, run.record.seed, run.record.data.fingerprints) == wanted:
            say(f"The baseline is the one in {folder}.")
            return Subject(run.record, dataset, run.baseline.read_bytes(), folder=folder)
    return train(recipe, dataset, seed=seed).subject


def _recipe_text(subject: Subject, student: Student, folder: Path) -> str:
    record = subject.record_for(folder)
    if record.recipe and record.recipe["layers"]:
        recipe = Recipe(**record.recipe)
    else:
        assert subject.folder is not None
        run = Path(os.path.relpath(subject.folder.resolve(), folder.resolve())).as_posix()
        recipe = Recipe(name=record.name, layers=(), run=run)
    changes = {"name": f"{record.name}-student", "data": record.data.source, "student": student}
    table = recipe.model_copy(update=changes).model_dump(mode="json", exclude_none=True)
    return f"# edgeclf run {RECIPE_FILE} --seed {record.seed}\n{tomli_w.dumps(table)}"
