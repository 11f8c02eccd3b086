"""Benchmark results as text."""

from collections.abc import Sequence
from pathlib import Path

import click

from edgeclf.bench.comparison import TOLERANCE
from edgeclf.bench.remote import BoardResult
from edgeclf.bench.timing import Timing
from edgeclf.cli.output import print_paragraph, print_table


def print_timings(timings: Sequence[Timing]) -> None:
    names = _short_names([timing.file for timing in timings])
    click.echo(timings[0].cpu)
    print_table(
        ("File", "Runtime", "Bytes", "Gzip", "MACs"),
        {
            t.file: (names[t.file], t.runtime, f"{t.bytes:,}", f"{t.gzip_bytes:,}", f"{t.macs:,}")
            for t in timings
        }.values(),
        text_columns=2,
    )
    click.echo()
    print_table(
        ("File", "Threads", "Median µs", "p95 µs", "p99 µs"),
        [
            (names[t.file], t.threads, *map(_figure, (t.median_us, t.p95_us, t.p99_us)))
            for t in timings
        ],
    )
    overheads = {timing.runtime: timing.overhead_us for timing in timings}
    listed = ", ".join(f"{value:.2f} µs in {runtime}" for runtime, value in overheads.items())
    print_paragraph(f"An empty model's time is subtracted: {listed}.")
    click.echo()
    print_table(
        ("File", "Threads", "Load ms", "First µs", "Peak MiB", "Added MiB"),
        [
            (
                names[t.file],
                t.threads,
                _figure(t.load_ms),
                _figure(t.first_us),
                *(f"{size / 2**20:.1f}" if t.peak_bytes else "-" for size in _memory(t)),
            )
            for t in timings
        ],
    )
    print_paragraph("Peak is the whole Python process; added is what the model raised it by.")
    for t in timings:
        if t.unsteady:
            print_paragraph(
                f"Warning: {names[t.file]} on {t.threads} thread(s) is unsteady: {t.unsteady}."
            )
    if any(timing.unsteady for timing in timings):
        print_paragraph("Stop other work, check cooling and the CPU governor, or raise --seconds.")


def print_board_result(result: BoardResult, host: str) -> None:
    click.echo(f"{host}: ", nl=False)
    print_timings(result.timings)
    names = _short_names([each.file for each in result.comparisons])
    click.echo("\nThe board's outputs against this machine's, on synthetic inputs")
    print_table(
        ("File", "Threads", "Same class", "Mean diff", "Limit", "Max diff", ""),
        [
            (
                names[each.file],
                each.threads,
                f"{each.same_class} of {each.inputs}",
                f"{each.mean_difference:.2%}",
                f"{TOLERANCE:.0%}",
                f"{each.max_difference:.2%}",
                "ok" if each.agrees else "FAIL",
            )
            for each in result.comparisons
        ],
    )
    for each in result.skipped:
        click.echo(f"Not measured: {each.file}\n  {each.reason}")


def _short_names(files: Sequence[Path]) -> dict[Path, str]:
    """As few trailing parts of the paths as tell them apart."""
    depth = 1
    while len({file.parts[-depth:] for file in files}) < len(set(files)):
        depth += 1
    return {file: str(Path(*file.parts[-depth:])) for file in files}


def _memory(timing: Timing) -> tuple[int, int]:
    return timing.peak_bytes or 0, timing.added_bytes or 0


def _figure(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 1000 else 0}f}"
