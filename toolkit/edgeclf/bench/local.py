"""The runner on this machine."""

import sys
from collections.abc import Sequence
from pathlib import Path

from edgeclf.bench import standalone
from edgeclf.bench.events import Event, run_for_events
from edgeclf.errors import InputError

RUNNER = Path(standalone.__file__)


def median_latencies(models: Sequence[bytes], seconds: float) -> list[float]:
    """Microseconds for each TFLite model on one thread, timed in turns for `seconds` in all.

    The models are loaded into this process, so they must be known to be sound.
    """
    opened = [standalone.ready(standalone.LiteRT, model, 1) for model in models]
    return [row["median_us"] for row in standalone.interleave(opened, seconds)]


def run_here(files: Sequence[Path], options: Sequence[str]) -> list[Event]:
    """Run the runner as a board would, in a process that holds nothing else."""
    outcome = run_for_events([sys.executable, str(RUNNER), *options, *map(str, files)])
    if not outcome.finished:
        names = ", ".join(map(str, files))
        raise InputError(f"Timing {names} stopped with status {outcome.status}. {outcome.stderr}")
    for event in outcome.events:
        if "missing" in event:
            raise InputError(event["missing"])
    return outcome.events
