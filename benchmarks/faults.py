"""Kill each writing command at ten seeded moments, and run it on a disk that fills up.

The disk is a small tmpfs, in a mount namespace that only this script and its children see.
"""

import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from interruptions import COMMANDS, assert_whole, kill, prepare, start, succeed

KILLS = 10
FREE_BYTES = 0, 20_000, 100_000


def on_a_full_disk(home: Path, command: str, free: int) -> int:
    (filler := home / "filler").write_bytes(bytes(shutil.disk_usage(home).free - free))
    process = start(home, command)
    log = process.communicate()[0]
    assert process.returncode in (0, 2) and "Traceback" not in log, log
    assert not process.returncode or "No space left" in log or "is full" in log, log
    filler.unlink()
    return process.returncode


def campaign(home: Path) -> None:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", home], check=True)
    moments = random.Random(0)
    for command, seconds in prepare(home, COMMANDS).items():
        for _ in range(KILLS):
            # Nothing is written while the libraries load, so later moments are likelier.
            kill(home, command, seconds * moments.random() ** 0.3)
            assert_whole(home)
        codes = []
        for free in FREE_BYTES:
            codes.append(on_a_full_disk(home, command, free))
            assert_whole(home)
        succeed(home, command)
        assert_whole(home)
        print(f"{command}: whole after {KILLS} kills, and exit codes {codes} on a full disk")


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        campaign(Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            inside = sys.executable, "-u", __file__, "--inside", scratch
            sys.exit(subprocess.call(["unshare", "--map-root-user", "--mount", *inside]))
