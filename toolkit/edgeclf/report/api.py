"""Write the report on a bundle."""

from collections.abc import Sequence
from pathlib import Path

from edgeclf.bench.api import Timing
from edgeclf.bundle import Bundle
from edgeclf.data.dataset import Dataset
from edgeclf.data.provenance import recorded_dataset
from edgeclf.errors import InputError
from edgeclf.folders import REJECTED, staging
from edgeclf.report.findings import gather
from edgeclf.report.page import MARK, render
from edgeclf.report.pictures import Pictures
from edgeclf.verify.api import verify_bundle
from edgeclf.verify.gate import Verdict

REPORTS = Path("reports")


def write_report(
    bundle: Bundle,
    out: Path | None = None,
    *,
    data: str | Dataset | None = None,
    images: bool = True,
    verdict: Verdict | None = None,
    timings: Sequence[Timing] | None = None,
    plots: Path | None = None,
) -> Path:
    """Write one offline HTML file, by default `reports/NAME.html`, and return its path.

    The gate runs unless its `verdict` on the same `data` is given. Without `images`, nothing
    but predictions comes from the pixels. `plots` is a folder for PNG copies of the plots.
    """
    out = report_path(bundle, out, images=images)
    if plots:
        _check_outside(plots, bundle, "--plots")
    if not isinstance(data, Dataset):
        data = report_data(bundle, data)
    verdict = verdict or verify_bundle(bundle, data=data)
    findings = gather(bundle, data, verdict, timings or ()) if verdict.comparisons else None
    pictures = Pictures(data) if images else None
    if plots and findings:
        from edgeclf.report.plots import write_plots

        write_plots(plots, bundle.manifest, findings, pictures)
    with staging(out) as scratch:
        (scratch / out.name).write_bytes(render(bundle, verdict, findings, pictures))
        (scratch / out.name).replace(out)
    return out


def report_data(bundle: Bundle, data: str | None = None) -> Dataset:
    """All the recorded splits; of other `data`, only the images that `verify` would test on."""
    return recorded_dataset(bundle.manifest, bundle.folder, data, test_only=data is not None)


def report_path(bundle: Bundle, out: Path | None = None, *, images: bool = True) -> Path:
    """Where the report will go. Refuses a path in the bundle, and a file that is not a report."""
    if out is None:
        folder, name = bundle.folder.resolve().name, Path(bundle.manifest.name).name
        if not folder.startswith(name):
            folder = name + (REJECTED if folder.endswith(REJECTED) else "")
        out = REPORTS / f"{folder}{'' if images else '.no-images'}.html"
    _check_outside(out, bundle, "--out")
    check_report_path(out)
    return out


def check_report_path(out: Path) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder; give --out a file, such as {out / 'report.html'}.")
    if out.exists() and not (out.is_file() and _starts_as_report(out)):
        raise InputError(f"{out} exists and edgeclf did not write it; choose another --out.")


def _check_outside(path: Path, bundle: Bundle, option: str) -> None:
    if path.resolve().is_relative_to(bundle.folder.resolve()):
        raise InputError(
            f"{path} is in the bundle, which holds no images; choose another {option}."
        )


def _starts_as_report(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(MARK)) in (MARK, b"")
