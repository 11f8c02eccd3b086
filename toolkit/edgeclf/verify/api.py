"""Run the gate on a bundle."""

from edgeclf.bundle import Bundle
from edgeclf.data.dataset import Dataset
from edgeclf.data.provenance import recorded_dataset
from edgeclf.errors import InputError
from edgeclf.runtimes.runner import open_runner
from edgeclf.verify.drift import near_chance
from edgeclf.verify.files import hash_checks, integer_check
from edgeclf.verify.gate import Comparison, Limits, Verdict, answers, format_agreement


def verify_bundle(
    bundle: Bundle,
    *,
    data: str | Dataset | None = None,
    limits: Limits = Limits(),  # noqa: B008 (frozen)
) -> Verdict:
    """Compare each of a bundle's models with its baseline on the test images."""
    manifest, checks = bundle.manifest, list(hash_checks(bundle))
    if not isinstance(data, Dataset):
        data = recorded_dataset(manifest, bundle.folder, data, test_only=True)
    test = data.test
    if not len(test):
        raise InputError(f"{data.source} has no test images; give --data some.")
    baseline, tflite, onnx = (
        answers(path.name, open_runner(path, manifest.input), test, data.classes)
        for path in (bundle.baseline, bundle.tflite, bundle.onnx)
    )
    comparisons = [
        Comparison(baseline, each, data.classes, test.labels, test.files) for each in (tflite, onnx)
    ]
    if near_chance(comparisons[0].drift.before):
        raise InputError(f"{bundle.baseline} is near chance on {data.source}; check --data.")
    if manifest.precision == "int8":
        checks.append(integer_check(bundle.tflite, float_ends=False))
    checks += [check for comparison in comparisons for check in comparison.checks(limits)]
    checks.append(format_agreement(tflite, onnx))
    return Verdict(manifest.name, tuple(checks), tuple(comparisons))
