"""The runner on a board, through the system's ssh."""

import shlex
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgeclf.bench import standalone
from edgeclf.bench.comparison import Comparison, compare
from edgeclf.bench.events import Event, Outcome, run_for_events, runner_options
from edgeclf.bench.local import RUNNER
from edgeclf.bench.timing import Timing, timings
from edgeclf.errors import InputError
from edgeclf.graph.formats import list_model
from edgeclf.graph.listing import Listing

_SSH_FAILED, _NOT_EXECUTABLE, _NOT_FOUND = 255, 126, 127
_SSH_OPTIONS = ("RemoteCommand=none", "ConnectTimeout=20", "ServerAliveInterval=10")

# Unpacks stdin into a folder that Python removes at exit, however the connection ends. It is one
# line, with no quotes of the kind that shlex adds, so that every login shell passes it on alike.
_BOOTSTRAP = "; ".join(
    (
        "import io, signal, subprocess, sys, tempfile, zipfile",
        'sys.version_info >= (3, 8) or sys.exit("Python 3.8 or later is needed; see --python.")',
        "[signal.signal(s, lambda *_: sys.exit(1)) for s in (signal.SIGHUP, signal.SIGTERM)]",
        "archive = zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read()))",
        'folder = tempfile.TemporaryDirectory(prefix="edgeclf-")',
        "archive.extractall(folder.name)",
        "sys.exit(subprocess.call([sys.executable] + sys.argv[1:], cwd=folder.name))",
    )
)


@dataclass(frozen=True)
class Board:
    """`host` is anything that ssh takes: USER@HOST, an alias, or ssh://USER@HOST:PORT."""

    host: str
    python: str = "python3"
    ssh_config: Path | None = None


@dataclass(frozen=True)
class Skipped:
    """A file whose runtime the board lacks. `reason` says what to install."""

    file: Path
    reason: str


@dataclass(frozen=True)
class BoardResult:
    timings: tuple[Timing, ...]
    comparisons: tuple[Comparison, ...]
    skipped: tuple[Skipped, ...]


def bench_on_board(
    board: Board, files: Sequence[Path], *, threads: Sequence[int] = (1,), seconds: float = 1.0
) -> BoardResult:
    """As `bench_files`, on the board, over one connection. Nothing is left there."""
    listings = [list_model(file) for file in files]
    try:
        expected = [standalone.probe(i, str(file), 1)["outputs"] for i, file in enumerate(files)]
    except standalone.Failure as failure:
        raise InputError(f"{files[failure.file]} cannot run here: {failure}") from failure
    events = _run_there(board, listings, runner_options(threads, seconds))
    measured = timings(listings, events, f"on {board.host}")
    skipped = tuple(Skipped(files[e["file"]], e["missing"]) for e in events if "missing" in e)
    if not measured:
        reasons = "\n".join(dict.fromkeys(each.reason for each in skipped))
        raise InputError(f"On {board.host}, {reasons}")
    comparisons = tuple(
        compare(files[e["file"]], e["threads"], expected[e["file"]], e["outputs"])
        for e in events
        if "outputs" in e
    )
    return BoardResult(measured, comparisons, skipped)


def _run_there(board: Board, listings: Sequence[Listing], options: list[str]) -> list[Event]:
    ssh = shutil.which("ssh")
    if ssh is None:
        raise InputError("--on needs the ssh program; install OpenSSH's client.")
    names = [f"{position}/{listing.files[0].name}" for position, listing in enumerate(listings)]
    # The command starts in the board's home folder, and quoting would keep ~ from expanding.
    python = "." + board.python[1:] if board.python.startswith("~/") else board.python
    command = [ssh, "-T", *(f"-o{option}" for option in _SSH_OPTIONS)]
    command += ["-F", str(board.ssh_config)] if board.ssh_config else []
    remote = shlex.join([python, "-c", _BOOTSTRAP, RUNNER.name, *options, *names])
    with tempfile.TemporaryFile() as payload:
        with zipfile.ZipFile(payload, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
            packed.write(RUNNER, RUNNER.name)
            for position, listing in enumerate(listings):
                for file in listing.files:
                    packed.write(file, f"{position}/{file.relative_to(listing.files[0].parent)}")
        payload.seek(0)
        outcome = run_for_events([*command, "--", board.host, remote], payload)
    if not outcome.finished:
        raise InputError(_explain(board, outcome))
    return outcome.events


def _explain(board: Board, outcome: Outcome) -> str:
    if outcome.status == _SSH_FAILED and outcome.started:
        return f"The connection to {board.host} dropped, so nothing is reported. {outcome.stderr}"
    if outcome.status == _SSH_FAILED:
        return f"{outcome.stderr}\nCheck that `ssh {board.host}` logs in, and accept its host key."
    if outcome.status in (_NOT_FOUND, _NOT_EXECUTABLE):
        return f"{board.host} has no {board.python}; install Python 3, or name it with --python."
    return f"The runner stopped on {board.host} with status {outcome.status}. {outcome.stderr}"
