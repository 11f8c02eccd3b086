import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from edgeclf.folders import publish, staging
from edgeclf.pipeline.train import train
from edgeclf.recipe import Recipe
from edgeclf.training.checkpoint import Checkpoint
from interruptions import assert_whole, kill, prepare, starve, succeed


def test_a_kill_or_a_failed_write_loses_nothing(tmp_path):
    moments = random.Random(0)
    for command, seconds in prepare(tmp_path, ["train", "export", "db load"]).items():
        kill(tmp_path, command, seconds * moments.uniform(0.7, 1))
        assert_whole(tmp_path)
        starve(tmp_path, command)
        assert_whole(tmp_path)
    succeed(tmp_path, "train")
    assert_whole(tmp_path)


def test_training_resumes_to_the_same_weights(data, tmp_path, monkeypatch, capsys):
    layers = [{"type": "dense", "units": 16, "batchnorm": True}, {"type": "dropout", "rate": 0.3}]
    settings = {"epochs": 4, "schedule": "cosine", "patience": 2}
    recipe = Recipe(name="net", layers=layers, training=settings, augment={"shift": 1})
    whole = train(recipe, str(data), out=tmp_path / "whole").subject
    save = Checkpoint.save

    def interrupted(self, logs):
        save(self, logs)
        if len(self.history) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", interrupted)
        train(recipe, str(data), out=tmp_path / "resumed")
    resumed = train(recipe, str(data), out=tmp_path / "resumed").subject
    assert "Resuming after epoch 2" in capsys.readouterr().err
    assert (resumed.baseline, resumed.record.history) == (whole.baseline, whole.record.history)
    assert not list(tmp_path.glob("*.npz"))


def test_writers_to_one_place_do_not_mix_their_files(tmp_path):
    def write(number):
        with staging(tmp_path / "out") as folder:
            (folder / "marker").write_text('{"written_by": "edgeclf"}')
            for name in "abc":
                (folder / name).write_text(str(number))
            publish(folder, tmp_path / "out", "marker")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(40)))
    for folder in ("out", "out.previous"):
        assert len({(tmp_path / folder / name).read_text() for name in "abc"}) == 1


def test_what_a_killed_command_left_is_cleared_and_work_in_hand_is_not(tmp_path):
    script = (
        "import os, pathlib, sys; from edgeclf.folders import staging\n"
        "with staging(pathlib.Path(sys.argv[1])) as folder: (folder / 'half').touch(); os._exit(9)"
    )
    with staging(tmp_path / "first") as busy:
        assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == 9
        assert list(tmp_path.glob("*/half"))
        with staging(tmp_path / "out"):
            assert busy.is_dir() and not list(tmp_path.glob("*/half"))
    assert not list(tmp_path.iterdir())
