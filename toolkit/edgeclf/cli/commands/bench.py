from pathlib import Path

import click

from edgeclf.cli import options
from edgeclf.cli.output import GATE_FAILED, print_json


def _thread_counts(text: str) -> list[int]:
    from edgeclf.bench.standalone import thread_counts

    return thread_counts(text)


def _seconds(text: str) -> float:
    from edgeclf.bench.standalone import duration

    return duration(text)


@click.command("bench")
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[BUNDLE|FILE]...")
@click.option(
    "--threads",
    type=_thread_counts,
    default="1",
    show_default=True,
    metavar="N[,N]",
    help="Thread counts to measure, such as 1,2,4.",
)
@click.option(
    "--seconds",
    type=_seconds,
    default="1",
    show_default=True,
    metavar="S",
    help="Time spent on each file at each thread count.",
)
@click.option("--on", "host", metavar="USER@HOST", help="Measure on a board, over SSH.")
@click.option("--python", metavar="PATH", help="The board's Python.  [default: python3]")
@click.option("--ssh-config", type=options.PATH, help="Used in place of ~/.ssh/config.")
@options.target("Count instructions on this emulated core.")
@click.option(
    "--write-runner",
    "runner",
    type=options.PATH,
    help="Only write the measuring script, for a board with no network.",
)
@options.common
def command(
    paths: tuple[Path, ...],
    threads: list[int],
    seconds: float,
    host: str | None,
    python: str | None,
    ssh_config: Path | None,
    target: str | None,
    runner: Path | None,
    as_json: bool,
) -> None:
    """Measure size, latency and memory.

    A bundle stands for its two models and its baseline.

    \b
    Examples:
      edgeclf bench exported/fashion-cnn
      edgeclf bench old.tflite new.tflite new.onnx --threads 1,2,4
      edgeclf bench exported/fashion-cnn --on pi@raspberrypi.local
      edgeclf bench exported/fashion-cnn --target cortex-m4
    """
    from edgeclf.bench.api import bench_files
    from edgeclf.bench.remote import Board, bench_on_board
    from edgeclf.cli.timings import print_board_result, print_timings
    from edgeclf.graph.formats import model_files

    if [host, target, runner].count(None) < 2:
        raise click.UsageError("Give only one of --on, --target and --write-runner.")
    if host is None and (python or ssh_config):
        raise click.UsageError("--python and --ssh-config need --on.")
    if runner:
        return _write_runner(runner, as_json)
    named = [model_files(path) for path in paths or [None]]
    if target is not None:
        return _emulate([files[0] for files in named], target, as_json)
    files = list(dict.fromkeys(file for files in named for file in files))
    if host is None:
        timings = bench_files(files, threads=threads, seconds=seconds)
        return print_json({"timings": timings}) if as_json else print_timings(timings)
    board = Board(host, python or Board.python, ssh_config)
    result = bench_on_board(board, files, threads=threads, seconds=seconds)
    print_json(result) if as_json else print_board_result(result, host)
    if not all(comparison.agrees for comparison in result.comparisons):
        raise click.exceptions.Exit(GATE_FAILED)


def _write_runner(path: Path, as_json: bool) -> None:
    from edgeclf.bench.api import write_runner

    write_runner(path)
    if as_json:
        return print_json({"runner": path})
    click.echo(f"Copy {path} and your models to the board, and run:")
    click.echo(f"  python3 {path.name} MODEL...")


def _emulate(files: list[Path], target: str, as_json: bool) -> None:
    from edgeclf.bench.emulator import emulate
    from edgeclf.cli.emulated import print_emulated

    costs = [emulate(file, target) for file in files]
    if as_json:
        return print_json({"emulated": costs})
    for position, cost in enumerate(costs):
        if position:
            click.echo()
        print_emulated(cost)
