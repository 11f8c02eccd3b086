"""The compilers and the emulator."""

import shutil
import subprocess
from pathlib import Path

from edgeclf.errors import InputError

_SECONDS = 600


class MissingTool(InputError):
    """A program is not installed. The message says what to install."""


def find_tool(names: tuple[str, ...], advice: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise MissingTool(f"{names[-1]} is not installed. {advice}")


def run_tool(folder: Path, *command: str | Path) -> str:
    """Run a command in `folder`, for its standard output."""
    done = subprocess.run(
        command, cwd=folder, capture_output=True, errors="replace", timeout=_SECONDS
    )
    if done.returncode:
        raise RuntimeError(f"{Path(command[0]).name} failed: {done.stderr.strip()[-2000:]}")
    return done.stdout
