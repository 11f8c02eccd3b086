"""Kill each writing command at ten seeded moments, and fail its writes."""

import random
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from interruptions import COMMANDS, assert_whole, kill, prepare, starve, succeed

KILLS = 10


def main() -> None:
    moments = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        for command, seconds in prepare(home, COMMANDS).items():
            for _ in range(KILLS):
                # Nothing is written while the libraries load, so later moments are likelier.
                kill(home, command, seconds * moments.random() ** 0.3)
                assert_whole(home)
            starve(home, command)
            assert_whole(home)
            succeed(home, command)
            assert_whole(home)
            print(f"{command}: whole after {KILLS} kills and a failed write", flush=True)


if __name__ == "__main__":
    main()
