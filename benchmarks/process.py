"""Time a Python program in a fresh process."""

import os
import subprocess
import sys
import time
from pathlib import Path

REFERENCE = Path(__file__).resolve().parent.parent / "exported" / "reference"


def measure(title: str, scratch: Path, *arguments: object, codes: tuple[int, ...] = (0,)) -> float:
    """Run in `scratch`, with a cache of its own. Print and return the seconds taken.

    CPU time includes worker processes. Peak memory is that of the largest process.
    """
    started, log = time.perf_counter(), scratch / "log.txt"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=scratch,
            env=os.environ | {"XDG_CACHE_HOME": str(scratch / "cache")},
            stdout=output,
            stderr=output,
        )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in codes:
        raise SystemExit(f"{title} failed:\n{log.read_text()}")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{title:44}{seconds:7.2f} s{cpu:7.2f} s CPU{usage.ru_maxrss / 1024:7.0f} MB", flush=True)
    return seconds
