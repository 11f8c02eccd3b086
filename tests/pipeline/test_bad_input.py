import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edgeclf.errors import InputError
from edgeclf.recipe import built_in_recipes, load_recipe

WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = None; from edgeclf.cli.main import main; main()"
)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("run fashion-cmm", "fashion-cmm"),
        ("run typo.toml", "'epoch'; did you mean 'epochs'"),
        ("run fashion-cnn --data nowhere", "nowhere"),
        ("train fashion-cnn --data cut.npz", "cut.npz"),
        ("train fashion-cnn --data uneven.npz", "uneven.npz"),
        ("train small-cnn", "--data"),
        ("run digits-mlp --out mine", "edgeclf did not write it"),
        ("run digits-mlp --input-range 0,1", "only to a MODEL"),
        ("export --int8", "no run in runs"),
        ("export --int8 absent.h5 --data digits", "absent.h5"),
        ("prune mine", "neither a run nor a model"),
    ],
)
def test_bad_input_is_named_before_tensorflow_loads(arguments, named, data, tmp_path):
    (tmp_path / "typo.toml").write_text("layers = []\n[training]\nepoch = 3")
    (tmp_path / "cut.npz").write_bytes(data.read_bytes()[:9000])
    np.savez(tmp_path / "uneven.npz", x_train=np.zeros((9, 8, 8), np.uint8), y_train=np.arange(7))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "manifest.json").write_text("{}")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TENSORFLOW, *arguments.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    assert named in done.stderr


def test_with_several_runs_none_is_guessed(cli):
    for name in ("a", "b", "b.previous"):
        Path("runs", name).mkdir(parents=True)
        Path("runs", name, "run.json").write_text("{}")
    assert cli("export", code=2).stderr.endswith("name one: runs/a, runs/b\n")


def test_a_newer_format_is_refused(cli, run_folder):
    record = run_folder / "run.json"
    record.write_text(record.read_text().replace('"format_version": 1', '"format_version": 2'))
    assert "upgrade edgeclf" in cli("export", run_folder, code=2).stderr


def test_a_layer_that_does_not_fit_is_named(cli):
    assert (
        "Layer 4 of fashion-cnn" in cli("train", "fashion-cnn", "--data", "digits", code=2).stderr
    )


def test_each_printed_recipe_loads_as_itself(cli):
    listed = cli("recipes").stdout
    for name in built_in_recipes():
        Path(f"{name}.toml").write_text(cli("recipes", name).stdout, encoding="utf-8")
        assert load_recipe(f"{name}.toml") == load_recipe(name)
        assert name in listed


@pytest.mark.parametrize(
    ("name", "shape", "parameters"),
    [
        ("fashion-cnn", (28, 28, 1), 225_034),
        ("fashion-mlp", (28, 28, 1), 235_146),
        ("mnist-mlp", (28, 28, 1), 266_610),
    ],
)
def test_the_reference_networks_have_their_published_size(name, shape, parameters):
    from edgeclf.training.build import build_model

    assert build_model(load_recipe(name), shape, 10).count_params() == parameters


def test_a_recipe_saved_on_windows_in_other_letter_case_is_the_same(tmp_path):
    text = 'layers = [{ type = "dense", units = 8 }]\n[training]\noptimizer = "adam"\n'
    (clean := tmp_path / "net.toml").write_text(text)
    wanted = load_recipe(clean)
    clean.write_bytes(text.upper().replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_recipe(clean) == wanted


def test_a_damaged_recipe_loads_or_is_named(tmp_path, damage):
    path, refused = tmp_path / "damaged.toml", 0
    path.write_bytes(built_in_recipes()["cifar10-cnn"].read_bytes())
    for _ in damage(path, 300):
        try:
            load_recipe(path)
        except InputError as error:
            refused += 1
            assert "damaged.toml" in str(error)
    assert refused > 200
