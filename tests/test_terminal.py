"""What every command owes a terminal: its width, its colours, and completion."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from edgeclf.cli.main import main
from tiny import make_bundle

EDGECLF = Path(sys.executable).with_name("edgeclf")
COLOUR = re.compile(r"\x1b\[(?:\d+;)*(?:[34]\d|9\d|10\d)(?:;\d+)*m")


def on_a_terminal(*arguments, cwd, **variables):
    ours, theirs = pty.openpty()
    environment = {k: v for k, v in os.environ.items() if not k.endswith("COLOR")}
    environment |= {"TERM": "xterm-256color", "COLUMNS": "80"} | variables
    shown = b""
    with subprocess.Popen(
        [EDGECLF, *arguments], cwd=cwd, stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_the_version(cli):
    assert version("edgeclf") in cli("--version").stdout


@pytest.mark.parametrize("command", ["", *main.list_commands(None), "db load", "db query"])
def test_help_fits_80_columns_and_has_an_example(cli, command):
    text = cli(*command.split(), "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert "Example" in text


@pytest.mark.parametrize("command", ["verify", "bench"])
def test_no_color_is_obeyed(tmp_path, command):
    make_bundle(tmp_path)
    assert COLOUR.search(on_a_terminal(command, cwd=tmp_path))
    assert not COLOUR.search(on_a_terminal(command, cwd=tmp_path, NO_COLOR="1"))


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ex", "export"), ("export --in", "--int8 --input-range"), ("db qu", "query")],
)
def test_bash_completes(tool, typed, offered):
    script = """eval "$(_EDGECLF_COMPLETE=bash_source edgeclf)"
    COMP_WORDS=(edgeclf "$@") COMP_CWORD=$#; _edgeclf_completion edgeclf; echo "${COMPREPLY[@]}"
    """
    environment = os.environ | {"PATH": f"{EDGECLF.parent}{os.pathsep}{os.environ['PATH']}"}
    command = [tool("bash"), "-c", script, "bash", *typed.split()]
    assert subprocess.check_output(command, env=environment, text=True).strip() == offered
