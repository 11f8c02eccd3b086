import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from damage import damaged
from edgeclf.cli.main import main

ROOT = Path(__file__).parent.parent

# Some tests import ONNX Runtime before edgeclf can switch its telemetry off.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--damage", type=int, default=1, help="Try this many times as much damage.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "damage" in item.fixturenames:
            item.add_marker("damage")


@pytest.fixture
def damage(request):
    """Write each of `count` damaged forms of a file in its place."""

    def each(path, count):
        for content in damaged(path.read_bytes(), count * request.config.getoption("damage")):
            path.write_bytes(content)
            yield path

    return each


def missing(what):
    """Skip on a developer's machine; in CI nothing may be missing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


@pytest.fixture(scope="session")
def shared():
    """Real data sets and models, which are not part of the repository."""
    folder = ROOT.parent / "shared"
    return folder if (folder / "models").is_dir() else missing(folder)


@pytest.fixture(scope="session")
def tool():
    """The path of a system program."""
    search = os.environ["PATH"] + os.pathsep + "/usr/sbin"
    return lambda name: shutil.which(name, path=search) or missing(name)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run edgeclf in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments])
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
