"""The tests that feed each reader damaged files, many times over and under a memory cap."""

import resource
import sys
from pathlib import Path

import pytest

MEMORY = 4 * 2**30
TESTS = Path(__file__).parent.parent / "tests"

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    sys.exit(pytest.main([str(TESTS), "-q", "-n0", "-m", "damage", "--damage", "20"]))
