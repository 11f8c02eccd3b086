"""Run the gate on a bundle, or on any model file and its baseline."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from edgeclf.bundle import Bundle
from edgeclf.contract import Scaling
from edgeclf.data.dataset import Dataset
from edgeclf.data.load import load_dataset, load_test_images
from edgeclf.errors import InputError, some
from edgeclf.graph.precision import precision
from edgeclf.graph.read import read_graph
from edgeclf.runtimes.runner import Runner, open_runner
from edgeclf.verify.budgets import budget_checks
from edgeclf.verify.case import Case, bundle_case, file_case
from edgeclf.verify.diagnosis import changed_files, diagnose
from edgeclf.verify.drift import near_chance
from edgeclf.verify.files import hash_checks, integer_check
from edgeclf.verify.gate import (
    SINCE_RELEASE,
    Answers,
    Check,
    Comparison,
    Limits,
    Verdict,
    answers,
    format_agreement,
)

_DEFAULTS = Limits()


def verify_bundle(
    bundle: Bundle,
    *,
    data: str | Dataset | None = None,
    limits: Limits = _DEFAULTS,
    against: Bundle | None = None,
    target: str | None = None,
) -> Verdict:
    """Compare each of a bundle's models with its baseline, on the test images.

    `data` defaults to the manifest's. `against` is the last release, which the `.tflite` must not
    fall behind either. With a `target` such as "cortex-m4", the `.tflite` is also run in a
    microcontroller's arithmetic, and the verdict's accuracy is that one.
    """
    checks = tuple(hash_checks(bundle))
    case = bundle_case(bundle, data)
    try:
        return _judge(case, checks, limits, against, target)
    except InputError as error:
        verdict = Verdict(case.name, limits, checks, notes=(f"Nothing was compared. {error}",))
        if verdict.passed:
            raise
        return replace(verdict, diagnosis=changed_files(verdict))


def verify_file(
    file: Path,
    baseline: Path,
    *,
    data: str | Dataset | None = None,
    limits: Limits = _DEFAULTS,
    scaling: Scaling | None = None,
    classes: tuple[str, ...] | None = None,
    against: Bundle | None = None,
    target: str | None = None,
) -> Verdict:
    """Compare any `.tflite` or `.onnx` file with a baseline in either format.

    Both are given the baseline's `scaling`, which is found if it is not stated. `classes` is
    their output order, if the data's is another. A `.tflite` called int8 must be integer-only.
    """
    return _judge(file_case(file, baseline, data, scaling, classes), (), limits, against, target)


def _judge(
    case: Case, hashes: tuple[Check, ...], limits: Limits, old: Bundle | None, target: str | None
) -> Verdict:
    data, path, test = case.data, case.main.path, case.data.test
    if not len(test):
        raise InputError(f"{data.source} has no test images to compare on; check --data.")
    same_name = case.baseline.path.name == path.name
    reference = "the baseline" if same_name else case.baseline.path.name
    baseline = answers(reference, case.baseline.runner, test, data.classes)

    def compared(file: str, runner: Runner) -> Comparison:
        candidate = answers(file, runner, test, data.classes)
        return Comparison(baseline, candidate, data.classes, test.labels, test.files)

    main = compared(path.name, case.main.runner)
    if near_chance(main.drift.before):
        raise InputError(
            f"{case.baseline.path} is near chance, {main.drift.accuracies[0]:.1%}, on "
            f"{data.source}: there is nothing to compare with. Check --data."
        )
    comparisons, checks = [main], list(hashes)
    if path.suffix.lower() == ".tflite" and "int8" in path.name.lower():
        checks.append(integer_check(path, float_ends=case.main.foreign))
    if target:
        comparisons.insert(0, compared(f"{path.name} on {target}", _on_device(case)))
    if case.onnx:
        comparisons.append(compared(case.onnx.path.name, case.onnx.runner))
    checks += [check for comparison in comparisons for check in comparison.checks(limits)]
    if case.onnx:
        checks.append(format_agreement(main.candidate, comparisons[-1].candidate))
    if old:
        comparisons.append(replace(main, reference=_released(old, case)))
        checks += comparisons[-1].checks(limits, SINCE_RELEASE)
    rival = old.tflite if old else case.baseline.path
    checks += budget_checks(path, comparisons[0].drift, rival, limits)
    notes = tuple(_notes(case, comparisons[0], limits))
    verdict = Verdict(case.name, limits, tuple(checks), tuple(comparisons), notes)
    if verdict.passed:
        return verdict
    return replace(verdict, diagnosis=diagnose(case, verdict, main))


def _on_device(case: Case) -> Runner:
    from edgeclf.firmware.host import CompiledRunner

    runner = CompiledRunner(case.main.path, case.main.contract)
    runner.foreign = case.main.foreign
    return runner


def _released(old: Bundle, case: Case) -> Answers:
    """The last release's answers on this case's test images, in this case's class order."""
    if damaged := [check for check in hash_checks(old) if not check.passed]:
        raise InputError(
            f"--against needs a whole bundle: {old.folder / damaged[0].file}: {damaged[0].detail}."
        )
    data, contract, labels = case.data, old.manifest.input, old.manifest.labels
    numbers = tuple(map(str, range(len(labels))))
    if (
        numbers in (labels, data.classes)
        and len(labels) == len(data.classes)
        and set(labels) != set(data.classes)
    ):
        labels = data.classes  # numbers name the other's classes in order
    if odd := sorted(set(labels) ^ set(data.classes)):
        raise InputError(
            f"--against needs the same classes, but only one of {old.folder} and {case.name} "
            f"has {odd[0]!r}."
        )
    test = data.test
    if contract.shape != test.images.shape[1:]:
        fitted: dict[str, Any] = {"shape": contract.shape, "classes": data.classes}
        test = load_test_images(data.source, **fitted).test
        if len(test) != len(data.test):  # the test split is a part of these
            plan = (case.bundle or old).manifest.data.plan
            test = load_dataset(data.source, plan=plan, test_only=True, **fitted).test
        if not np.array_equal(test.labels, data.test.labels):
            raise InputError(
                f"{old.folder} takes another image size; give --data test images only."
            )
    name = f"{old.folder.resolve().name}/{old.tflite.name}"
    found = answers(name, open_runner(old.tflite, contract), test, labels)
    order = np.array([data.classes.index(label) for label in labels])
    return replace(found, predicted=order[found.predicted])


def _notes(case: Case, comparison: Comparison, limits: Limits) -> Iterator[str]:
    """What the checks could not see, or do not forbid."""
    drift, classes = comparison.drift, comparison.classes
    by_class = {name: drift.loss(i, i) for i, name in enumerate(classes)}
    overall = drift.accuracy_loss.interval[1]
    in_a_class = max(loss.interval[1] for loss in by_class.values() if loss.images)
    unsure = overall > limits.max_drop or in_a_class > limits.max_class_drop
    if unsure and comparison.holds(limits):
        yield (
            f"With {drift.images:,} test images, a loss of up to {max(overall, 0):.1f} points "
            f"could hide, and of {in_a_class:.1f} in one class (95% bounds)."
        )
    if absent := [name for name, loss in by_class.items() if not loss.images]:
        yield f"Not checked, for want of test images: {some(absent)}."
    path = case.main.path
    if path.suffix.lower() == ".tflite" and precision(read_graph(path)) == "hybrid":
        yield f"{path.name} is hybrid, not int8: some of its arithmetic is in floats."
    if not case.data.has_own_test and not (case.bundle and case.bundle.manifest.recipe):
        yield (
            "The data has no test split of its own. If the baseline was trained on it, "
            "its accuracy is inflated."
        )
