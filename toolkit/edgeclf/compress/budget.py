"""What a network may cost, and what it does cost, measured on its int8 file."""

import math
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgeclf.bench.local import median_latencies
from edgeclf.firmware.arena import tflm_arena
from edgeclf.runtimes.quiet import quiet

_TIMING_SECONDS = 0.03
# Trained weights can share fewer vectors in the file, and timings vary.
_SPARE_BYTES, _SPARE_TIME = 48, 1.03


@dataclass(frozen=True)
class Budget:
    """`flash` is the `.tflite`'s bytes and `ram` its TFLite Micro arena.

    `latency` is µs on one thread of this machine or, with a `target`, emulated instructions.
    """

    flash: int | None = None
    ram: int | None = None
    latency: float | None = None
    target: str | None = None

    @property
    def is_set(self) -> bool:
        return any(limit is not None for limit in (self.flash, self.ram, self.latency))


class Cost:
    """Each figure is measured when it is first asked for."""

    def __init__(self, tflite: bytes, budget: Budget) -> None:
        self.tflite, self.budget = tflite, budget

    @property
    def flash(self) -> int:
        return len(self.tflite)

    @cached_property
    def ram(self) -> int:
        with tempfile.TemporaryDirectory() as folder:
            return tflm_arena(self._file(folder)).bytes

    @cached_property
    def latency(self) -> float:
        if self.budget.target is None:
            with quiet():
                return median_latencies([self.tflite], _TIMING_SECONDS)[0]
        from edgeclf.bench.emulator import emulate

        with tempfile.TemporaryDirectory() as folder:
            return emulate(self._file(folder), self.budget.target).instructions

    def overshoot(self, *, spare: bool = False) -> float:
        """The largest cost as a share of its limit; with `spare`, leaving room for training."""
        budget, worst = self.budget, 0.0
        if budget.flash is not None:
            worst = _share(self.flash + _SPARE_BYTES * spare, budget.flash)
        if budget.latency is not None and not (spare and worst > 1):
            worst = max(worst, _share(self.latency * _SPARE_TIME**spare, budget.latency))
        if budget.ram is not None and not (spare and worst > 1):
            worst = max(worst, _share(self.ram, budget.ram))
        return worst

    def __str__(self) -> str:
        """The costs that the budget limits, as the options that would allow them."""
        budget = self.budget
        time = "--max-instructions" if budget.target else "--max-latency"
        return " ".join(
            f"{option} {math.ceil(getattr(self, name) * 100) / 100:.10g}"
            for option, name in (("--flash", "flash"), ("--ram", "ram"), (time, "latency"))
            if getattr(budget, name) is not None
        )

    def _file(self, folder: str) -> Path:
        (path := Path(folder, "model.tflite")).write_bytes(self.tflite)
        return path


def _share(cost: float, limit: float) -> float:
    return cost / max(limit, 1e-9)
