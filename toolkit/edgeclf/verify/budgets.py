"""The gate's optional checks against fixed budgets."""

from collections.abc import Iterator
from pathlib import Path

from edgeclf.errors import InputError
from edgeclf.verify.drift import Drift
from edgeclf.verify.gate import Check, Limits

ACCURACY, FLASH, RAM, SLOWDOWN = "accuracy", "flash", "RAM", "slowdown"
_SECONDS = 0.5


def budget_checks(model: Path, drift: Drift, rival: Path, limits: Limits) -> Iterator[Check]:
    """`rival` is the file that `model` is timed against."""
    if limits.min_accuracy is not None:
        percent, least = 100 * int(drift.after.trace()) / drift.images, limits.min_accuracy
        detail = f"{percent:.2f}%, at least {least:g}% needed"
        yield Check(ACCURACY, model.name, percent >= least, detail, percent, least)
    if limits.flash is not None:
        size = model.stat().st_size
        detail = f"{size:,} bytes, limit {limits.flash:,}"
        yield Check(FLASH, model.name, size <= limits.flash, detail, size, limits.flash)
    if limits.ram is not None:
        from edgeclf.firmware.arena import tflm_arena

        if model.suffix.lower() != ".tflite":
            raise InputError(f"--ram is TFLite Micro's arena, and {model} is not a .tflite file.")
        arena = tflm_arena(model)
        kind = "measured" if arena.measured else "estimated"
        detail = f"{arena.bytes:,} bytes of TFLite Micro arena ({kind}), limit {limits.ram:,}"
        yield Check(RAM, model.name, arena.bytes <= limits.ram, detail, arena.bytes, limits.ram)
    if limits.max_slowdown is not None:
        from edgeclf.bench.api import bench_files

        ours, theirs = bench_files([model, rival], seconds=_SECONDS)
        # Without the call's overhead, a tiny model's time can be zero.
        new, old = (timing.median_us + timing.overhead_us for timing in (ours, theirs))
        most, name = limits.max_slowdown, f"{rival.resolve().parent.name}/{rival.name}"
        detail = f"{new / old:.2f}× the time of {name} ({new:.1f} µs), limit {most:g}×"
        detail += "; unsteady timing" if ours.unsteady or theirs.unsteady else ""
        yield Check(SLOWDOWN, model.name, new / old <= most, detail, new / old, most)
