"""Start the runner, and follow the JSON lines that it prints."""

import json
import logging
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

from edgeclf.progress import progress, say

Event = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """`stderr` is the last line of it. `started` says that the runner printed something."""

    status: int
    events: list[Event]
    started: bool
    stderr: str

    @property
    def finished(self) -> bool:
        """The runner ended by itself, with results or with its reasons for having none."""
        return self.status in (0, 2) and bool(self.events)


def runner_options(threads: Sequence[int], seconds: float) -> list[str]:
    """The runner's arguments, up to the files."""
    return ["--json", f"--threads={','.join(map(str, threads))}", f"--seconds={seconds}", "--"]


def run_for_events(command: list[str], stdin: IO[bytes] | None = None) -> Outcome:
    events, shown, advance = [], 0.0, None
    with ExitStack() as stack:
        errors = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        child = stack.enter_context(
            subprocess.Popen(
                command, stdin=stdin or subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            )
        )
        stack.callback(child.terminate)
        for line in child.stdout or ():
            event = _parse(line)
            if "done" in event:
                # Not sooner: the bar would draw over ssh's password prompt.
                advance = advance or stack.enter_context(progress("Timing", 1))
                advance(event["done"] - shown)
                shown = event["done"]
            elif "file" in event:
                events.append(event)
        status = child.wait()
        errors.seek(0)
        stderr = errors.read().strip()
    if logging.getLogger("edgeclf").isEnabledFor(logging.DEBUG):
        say(stderr)
    return Outcome(status, events, bool(events or advance), stderr.rpartition("\n")[2])


def _parse(line: bytes) -> Event:
    """A board's shell may print greetings of its own."""
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}
