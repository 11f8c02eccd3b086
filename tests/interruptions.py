"""Kill a command at a seeded moment, or starve it of disk, and check that nothing is lost."""

import resource
import subprocess
import sys
import time

from edgeclf.bundle import open_bundle
from edgeclf.runs import open_run
from edgeclf.store.api import run_query
from edgeclf.verify.api import verify_bundle
from tiny import write_data

RECIPE = 'data = "data.npz"\nlayers = [{ type = "dense", units = 64 }]\n[training]\nepochs = 8'
COMMANDS = {
    "train": "train net.toml",
    "prune": "prune net --epochs 1",
    "export": "export net --int8",
    "search": "search net --flash 6k --minutes 0.15",
    "db load": "db load exported/net",
}


def start(home, command, **options):
    arguments = [sys.executable, "-m", "edgeclf", *COMMANDS[command].split()]
    return subprocess.Popen(
        arguments, cwd=home, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def succeed(home, command):
    """Return the seconds taken."""
    started, process = time.monotonic(), start(home, command)
    log = process.communicate()[0]
    assert process.returncode == 0, log
    return time.monotonic() - started


def prepare(home, commands):
    write_data(home / "data.npz", train=3000, test=1500, noise=25)
    (home / "net.toml").write_text(RECIPE)
    return {command: succeed(home, command) for command in commands}


def kill(home, command, seconds):
    with start(home, command) as process:
        time.sleep(seconds)
        process.kill()


def starve(home, command, limit=512):
    """No file may grow past `limit` bytes, which fails a write as a full disk does."""
    process = start(
        home, command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    log = process.communicate()[0]
    assert process.returncode == 2 and "Traceback" not in log, log


def assert_whole(home):
    assert open_run(home / "runs" / "net").baseline.is_file()
    for record in home.glob("runs/[!.]*/run.json"):
        run = open_run(record.parent)
        assert run.pruned is None or run.pruned.is_file()
    assert (home / "exported" / "net").is_dir()
    for manifest in home.glob("exported/[!.]*/manifest.json"):
        assert verify_bundle(open_bundle(manifest.parent)).passed
    if (database := home / "predictions.db").exists():
        assert 1500 in run_query("accuracy", url=str(database)).rows[0]
