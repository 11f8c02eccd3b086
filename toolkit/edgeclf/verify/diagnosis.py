"""Why the gate failed: the first cause that is true, and the option that would help."""

import numpy as np

from edgeclf.data.dataset import Images
from edgeclf.data.splits import stratified_sample
from edgeclf.errors import InputError
from edgeclf.graph.cost import macs
from edgeclf.graph.ends import on_pixels
from edgeclf.graph.model import Graph
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from edgeclf.runtimes.runner import open_runner
from edgeclf.verify import budgets
from edgeclf.verify.case import Case, Model
from edgeclf.verify.drift import Drift, compare, confusion, reordering
from edgeclf.verify.files import HASH, INTEGER_ONLY
from edgeclf.verify.gate import (
    AGREEMENT,
    SINCE_RELEASE,
    Comparison,
    Diagnosis,
    Limits,
    Verdict,
    answers,
)
from edgeclf.verify.inputs import input_fault, seen_contract
from edgeclf.verify.scaling import name_moves
from edgeclf.verify.twin import (
    Noise,
    activation_noise,
    float_twin,
    only_rounded,
    rounding_noise,
    weight_noise,
    zeroed_share,
)

_SAMPLE = 200
_FOLLOWS = 0.75  # agreement with the baseline, once a fault is allowed for
_ZEROED_SHARE = 0.2
_UNRELATED_DECIBELS, _HARMLESS_DECIBELS = 1, 20
_UNSEEN_POINTS = 10  # pruning cannot lose this much more on test images than it did on validation
_PRUNE_LESS = (
    "Prune less, with a lower `prune --max-drop` or `--sparsity`, "
    "or skip the pruned stage with `export --stage baseline`."
)
_QUANTIZE_BETTER = (
    "Export with --qat, which retrains for int8, or calibrate on more images with --calibration N."
)
_BUDGET_ADVICE = {
    budgets.ACCURACY: "Train a better baseline, or prune less with a lower `prune --max-drop`.",
    budgets.FLASH: "Prune further, or look for a smaller network with `search --flash`.",
    budgets.RAM: "Look for a network that fits with `search --ram`.",
    budgets.SLOWDOWN: "Prune further, or look for a faster network with `search`.",
}


def diagnose(case: Case, verdict: Verdict, main: Comparison) -> Diagnosis:
    """Explain a failed verdict. `main` compares the main file, in its usual runtime."""
    limits = verdict.limits
    drifted = not main.holds(limits)
    graph = _graph(case.main) if drifted else None
    test = case.data.test
    sample = test.images[stratified_sample(test.labels, min(_SAMPLE, len(test)), seed=0)]
    twin = _twin(graph, case.main, sample) if graph else None
    return (
        (input_fault(case, twin, sample) if drifted and not _as_exported(case, verdict) else None)
        or _class_fault(verdict)
        or changed_files(verdict)
        or (_loss(case, main, graph, twin, sample, limits) if drifted else None)
        or _other_failure(verdict, main)
    )


def changed_files(verdict: Verdict) -> Diagnosis | None:
    if files := [check.file for check in verdict.failures if check.name == HASH]:
        return Diagnosis(
            "changed file",
            f"Not as exported, but changed, stale, truncated or missing: {', '.join(files)}.",
            "Restore the bundle, or export it again.",
        )
    return None


def _as_exported(case: Case, verdict: Verdict) -> bool:
    """Whether the input is as export pins it, with the baseline's own scaling in the weights."""
    if not (case.bundle and case.bundle.manifest.quantization) or changed_files(verdict):
        return False
    pinned = on_pixels(case.baseline.path.read_bytes(), case.baseline.contract)[1].scaling
    seen = seen_contract(case.main).scaling
    return np.allclose((seen.low, seen.high), (pinned.low, pinned.high), atol=1e-4)


def _graph(model: Model) -> Graph | None:
    graph = read_graph(model.path) if model.path.suffix.lower() == ".tflite" else None
    return graph if graph and not graph.unsupported else None


def _twin(graph: Graph, model: Model, sample: Images) -> bytes | None:
    """None if LiteRT cannot run it, which must not turn a verdict into an error."""
    twin = write_graph(float_twin(graph))
    try:
        open_runner(twin, model.contract).outputs(sample[:1])
    except InputError:
        return None
    return twin


def _class_fault(verdict: Verdict) -> Diagnosis | None:
    """Classes in another order, or gone, in the first file that falls behind the baseline."""
    baseline, limits = verdict.comparisons[0].reference, verdict.limits
    failed = [c for c in verdict.comparisons if c.reference is baseline and not c.holds(limits)]
    for comparison in failed[:1]:
        drift, file, classes = comparison.drift, comparison.candidate.file, comparison.classes
        predicted = comparison.candidate.predicted
        moves = reordering(confusion(baseline.predicted, predicted, len(classes)))
        reordered = np.array([moves.get(i, i) for i in range(len(classes))])[baseline.predicted]
        if moves and np.mean(predicted == reordered) > _FOLLOWS:
            return Diagnosis(
                "class order",
                f"{file} has another class order than the baseline, a permutation: "
                f"it answers {name_moves(moves, classes)}.",
                "Export it again from the baseline, with --labels listing that model's order.",
            )
        gone = [i for i, _ in drift.class_failures(limits.max_class_drop)]
        gone = [i for i in gone if not drift.after[:, i].any()]
        others = np.isin(baseline.predicted, gone, invert=True)
        if (
            gone
            and others.mean() > 0.5
            and np.mean((predicted == baseline.predicted)[others]) > _FOLLOWS
        ):
            return Diagnosis(
                "class erased",
                f"{file} never predicts {', '.join(repr(classes[i]) for i in gone[:5])}, though "
                "it follows the baseline elsewhere.",
                "Check that the training and calibration images hold every class, and export "
                "again; `export --stage baseline` leaves pruning out.",
            )
    return None


def _loss(
    case: Case,
    main: Comparison,
    graph: Graph | None,
    twin: bytes | None,
    sample: Images,
    limits: Limits,
) -> Diagnosis:
    """Share the worst loss between the weights and the arithmetic, by running the float twin."""
    name, drift = main.candidate.file, main.drift
    cells = drift.class_failures(limits.max_class_drop) + drift.cell_failures(limits.max_class_drop)
    cell = cells[0] if drift.accuracy_loss.points <= limits.max_drop else None

    def points(drift: Drift) -> float:
        return (drift.loss(*cell) if cell else drift.accuracy_loss).points

    lost = f"{name} loses {points(drift):.2f} points"
    lost += f" on {main.classes[cell[0]]!r}" if cell else ""
    baseline = _graph(case.baseline)
    if graph is None or twin is None:
        if pruned := _pruning(case, graph, baseline, drift.accuracy_loss.points):
            return Diagnosis("pruning", f"{lost}, and {pruned}.", _PRUNE_LESS)
        return Diagnosis(
            "unknown",
            f"{lost}. Its input range and class order are right; its layers cannot be traced.",
            _QUANTIZE_BETTER,
        )
    contract = seen_contract(case.main)
    exact = open_runner(twin, contract)
    predicted = answers(name, exact, case.data.test, main.classes).predicted
    in_float = compare(main.labels, main.reference.predicted, predicted, len(main.classes))
    lost += f", and {points(in_float):.2f} when its weights are run in float"
    if points(in_float) < points(drift) / 2:
        noise = _worst(activation_noise(graph, exact.encode(sample)))
        text = f"{lost}: the loss came from quantization of the activations.{noise}"
        return Diagnosis("quantization", text, _QUANTIZE_BETTER)
    if pruned := _pruning(case, graph, baseline, in_float.accuracy_loss.points):
        return Diagnosis("pruning", f"{lost}: the loss came from pruning; {pruned}.", _PRUNE_LESS)
    weights = weight_noise(graph, baseline) if baseline else []
    # Export folds weights, so its own need only resemble the baseline's; a repair rescales them.
    method = case.bundle and case.bundle.manifest.quantization
    repaired = method and method != "post-training"
    rounding = rounding_noise(graph)
    resemble = all(layer.decibels > _UNRELATED_DECIBELS for layer in weights)
    coarse = any(layer.decibels < _HARMLESS_DECIBELS for layer in rounding)
    exported = repaired or (method and resemble and (weights or coarse))
    if exported or (baseline and only_rounded(graph, baseline)):
        noise = _worst(rounding)
        text = f"{lost}: the loss came from quantization of the weights.{noise}"
        return Diagnosis("quantization", text, _QUANTIZE_BETTER)
    return Diagnosis(
        "different weights",
        f"{lost}: its weights or biases are not the baseline's.{_worst(weights)}",
        "Check that the baseline is the model that it was made from, and export again.",
    )


def _pruning(case: Case, graph: Graph | None, baseline: Graph | None, drop: float) -> str | None:
    """The evidence that pruning could have cost `drop` points of accuracy, if there is any."""
    share = zeroed_share(graph) if graph else 0
    if share > _ZEROED_SHARE + (zeroed_share(baseline) if baseline else 0):
        return f"up to {share:.0%} of a layer's weights were set to zero"
    steps = case.bundle.manifest.pruning if case.bundle else ()
    if chosen := [step for step in steps[1:] if step.chosen]:
        whole, pruned = steps[0].val_accuracy, chosen[0].val_accuracy
        if drop > 100 * (whole - pruned) + _UNSEEN_POINTS:
            return None
        return f"validation accuracy went from {whole:.2%} to {pruned:.2%} as it was pruned"
    if graph and baseline and macs(graph) < 0.95 * macs(baseline):
        return f"it has {macs(graph) / macs(baseline):.0%} of the baseline's MACs"
    return None


def _worst(noise: list[Noise]) -> str:
    layers = sorted(noise, key=lambda layer: layer.decibels)[:3]
    return f" Worst signal-to-noise ratios: {'; '.join(map(str, layers))}." if layers else ""


def _other_failure(verdict: Verdict, main: Comparison) -> Diagnosis:
    """The main file is true to its baseline, so the first failed check tells the story."""
    check = verdict.failures[0]
    if check.name == INTEGER_ONLY:
        return Diagnosis(
            "not int8",
            f"{check.file} is called int8, but {check.detail}.",
            "`edgeclf export --int8` writes an integer-only file.",
        )
    if check.name in _BUDGET_ADVICE:
        text = f"{check.file} misses its {check.name} budget: {check.detail}."
        return Diagnosis("budget", text, _BUDGET_ADVICE[check.name])
    if any(failure.name == AGREEMENT for failure in verdict.failures):
        return Diagnosis(
            "formats differ",
            f"{main.candidate.file} is true to the baseline, but the ONNX file does not compute "
            "the same model: it may be stale.",
            "Export again, which writes both from one set of weights.",
        )
    before, after = main.drift.accuracies
    if check.name.endswith(SINCE_RELEASE):
        old = verdict.comparisons[-1]
        return Diagnosis(
            "regression",
            f"{check.file} scores {after:.2%} and is true to its baseline, which scores "
            f"{before:.2%}, but it falls behind {old.reference.file}, which scores "
            f"{old.drift.accuracies[0]:.2%}.",
            "Look for what changed in the data, the recipe or the training since that release.",
        )
    return Diagnosis(
        "runtime rounding",
        f"{check.file} is past a limit that the same model meets in LiteRT, at {after:.2%}. "
        "Runtimes round differently, and the model has no margin for it.",
        "Leave more margin, with a lower `prune --max-drop` or with `export --qat`.",
    )
