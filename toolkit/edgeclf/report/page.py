"""The page: one HTML file that holds its styles, script, data and pictures."""

import math
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from edgeclf.bundle import Bundle
from edgeclf.firmware.arena import estimated_arena
from edgeclf.graph import cost
from edgeclf.report import charts
from edgeclf.report.findings import Findings
from edgeclf.report.pictures import Pictures
from edgeclf.verify.gate import Verdict

MARK = b"<!doctype html>\n<!-- written by edgeclf -->\n"
MAX_EXPLORED = 20_000
_SCORE_STEPS = 10_000


def render(
    bundle: Bundle, verdict: Verdict, findings: Findings | None, pictures: Pictures | None
) -> bytes:
    """Without `findings`, as for files too damaged to run, the page gives only the verdict."""
    manifest = bundle.manifest
    context: dict[str, Any] = {"bundle": bundle, "manifest": manifest, "verdict": verdict}
    context |= {"findings": findings, "version": version("edgeclf")}
    if findings:
        context |= {
            "classes": findings.dataset.classes,
            "sides": findings.sides,
            "heatmaps": list(charts.heatmaps(findings)),
            "training": list(charts.training_charts(manifest)),
            "pruning": charts.pruning_chart(manifest),
            "search": list(charts.search_charts(manifest)),
            "explorer": _explorer(findings, pictures),
            "pictured": pictures is not None,
        }
    if findings and pictures:
        data = findings.dataset
        context["patch"] = pictures.patch(int(findings.predictions.samples[0]))
        context["pca"] = charts.pca_chart(pictures.projection(), data.test.labels, data.classes)
    page = _environment().get_template("page.html").render(context)
    return MARK + page.encode(errors="replace")


def _explorer(findings: Findings, pictures: Pictures | None) -> dict[str, Any]:
    """What the script needs. Each list has an entry for each of `ids`, in the sheets' order."""
    predictions, files = findings.predictions, findings.dataset.test.files
    ids = predictions.by_interest()[:MAX_EXPLORED]
    return {
        "classes": findings.dataset.classes,
        "models": [side.name for side in findings.sides],
        "total": len(predictions.labels),
        "ids": ids.tolist(),
        "labels": predictions.labels[ids].tolist(),
        "predicted": predictions.predicted[:, ids].tolist(),
        "scored": predictions.classes[ids].tolist(),
        "scores": np.rint(predictions.scores[:, ids] * _SCORE_STEPS).astype(int).tolist(),
        "steps": _SCORE_STEPS,
        "worst": predictions.worst.tolist(),
        "samples": predictions.samples.tolist(),
        "files": ["/".join(Path(files[i]).parts[-2:]) for i in ids] if files and pictures else None,
        "sheets": asdict(pictures.sheets(ids)) if pictures else None,
    }


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("edgeclf.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals |= {"cost": cost, "charts": charts, "estimated_arena": estimated_arena}
    environment.filters |= {
        "commas": "{:,}".format,
        "percent": _percent,
        "signed": _signed,
        "size": lambda count: _scaled(count, 1024, ("B", "KiB", "MiB", "GiB")),
        "duration": lambda microseconds: _scaled(microseconds, 1000, ("µs", "ms", "s")),
    }
    return environment


def _percent(share: float, places: int = 1) -> str:
    return "–" if math.isnan(share) else f"{share:.{places}%}"


def _signed(value: float, places: int = 2) -> str:
    return f"{value:+.{places}f}".replace("-", "−") if value else f"{0:.{places}f}"


def _scaled(value: float, base: int, units: tuple[str, ...]) -> str:
    power = min(int(math.log(max(value, 1), base)), len(units) - 1)
    value /= base**power
    return f"{value:,.0f} {units[power]}" if value >= 100 else f"{value:.3g} {units[power]}"
