import itertools
import json
import math
import subprocess
import sys
import time
from pathlib import Path

import optuna
import pytest

from edgeclf.bundle import open_bundle
from edgeclf.compress.budget import Budget
from edgeclf.compress.search import Search
from edgeclf.compress.students import build_student, widest_within
from edgeclf.compress.study import Result
from edgeclf.compress.tutor import train_tutor, tutored, untutored
from edgeclf.firmware.arena import tflm_arena
from edgeclf.graph.cost import parameters
from edgeclf.graph.read import read_graph
from edgeclf.pipeline.prune import open_workshop
from edgeclf.recipe import Student, load_recipe
from edgeclf.records import Candidate
from edgeclf.store.database import parse_url
from edgeclf.verify.gate import Limits
from float_graphs import run
from store.server import new_database, run_mariadb

BRIEFLY = "--minutes", 0.25
ANY_ACCURACY = "--max-drop", 100, "--max-class-drop", 100


def shapes(bundle):
    return [(layer.op, layer.shape) for layer in read_graph(bundle.tflite).layers]


@pytest.mark.parametrize("family", ["strided", "separable", "residual", "mlp"])
@pytest.mark.parametrize("shape", [(2, 2, 1), (28, 28, 1), (17, 40, 3)])
@pytest.mark.parametrize("padding", ["valid", "same"])
@pytest.mark.parametrize("maxpool", [False, True])
def test_every_student_runs_and_fills_its_budget(family, shape, padding, maxpool):
    def size(student):
        return parameters(build_student(student, shape, 5, seed=0)) / 40_000

    form = {"depth": 2, "until": 4, "padding": padding, "maxpool": maxpool}
    plan = Student(family=family, widths=(16, 32, 32), **form)
    student = widest_within(plan, size)
    assert 0.6 < size(student) <= 1
    assert run(build_student(student, shape, 5, seed=0)).shape == (4, 5)


def test_max_pools_can_take_the_place_of_strides():
    student = Student(widths=(8, 8), kernel=5, maxpool=True, pool=True)
    layers = build_student(student, (28, 28, 1), 5, seed=0).layers[1:5]
    assert [(layer.op, layer.shape[0]) for layer in layers] == [
        *(("CONV_2D", 24), ("MAX_POOL_2D", 12)),
        *(("CONV_2D", 10), ("MAX_POOL_2D", 5)),
    ]


def test_the_winner_fits_its_budget_and_its_recipe_makes_it_again(cli, run_folder):
    result = cli("search", run_folder, "--flash", "6k", "--ram", "4k", *BRIEFLY, "--json")
    found = open_bundle("exported/net-search")
    assert found.tflite.stat().st_size <= 6144
    assert tflm_arena(found.tflite).bytes <= 4096
    assert sum(one["chosen"] for one in json.loads(result.stdout)["frontier"]) == 1
    cli("report", found.folder)
    assert "Accuracy against latency" in Path("reports/net-search.html").read_text()
    cli("run", found.folder / "recipe.toml")
    assert shapes(open_bundle("exported/net-student")) == shapes(found)


def test_with_time_to_spare_a_tutor_teaches_and_the_recipe_keeps_it(cli, run_folder, monkeypatch):
    for limit in ("_FEWEST_EPOCHS", "_FEWEST_STEPS", "_FEWEST_SECONDS"):
        monkeypatch.setattr(f"edgeclf.compress.tutor.{limit}", 0)
    monkeypatch.setattr("edgeclf.compress.workshop.Workshop.scores", falling_loss())
    # A tutor that has had a second may mislead, so the gate is not under test here.
    result = cli("search", run_folder, "--flash", "6k", "--minutes", 0.4, *ANY_ACCURACY)
    assert "tutor, validation" in result.stderr
    student = load_recipe(recipe := Path("exported/net-search/recipe.toml")).student
    assert student.tutor.steps > 0 and student.teacher > 0
    cli("run", recipe, *ANY_ACCURACY)
    assert shapes(open_bundle("net-student")) == shapes(open_bundle("net-search"))


def test_a_play_off_can_overturn_the_trials_unless_time_is_short(workshop, monkeypatch):
    rivals = [trial(Student(widths=(width, 8), steps=20), loss) for width, loss in ((4, 1), (6, 2))]
    monkeypatch.setattr(workshop, "scores", lambda graph: (1, 1 / graph.layers[1].shape[-1]))

    def winner(seconds):
        study, deadline = optuna.create_study(), time.monotonic() + seconds
        return Search(workshop, Budget(flash=6144), study, deadline)._play_off(rivals, None)

    assert winner(600) is rivals[1]
    assert winner(10) is rivals[0]


@pytest.mark.parametrize(("accuracy", "warps"), [(0.999, True), (0.5, False)])
def test_warps_replace_blends_where_few_images_are_hard(workshop, monkeypatch, accuracy, warps):
    for limit in ("_FEWEST_EPOCHS", "_FEWEST_STEPS", "_FEWEST_SECONDS", "_FEWEST_PIXELS_TO_WARP"):
        monkeypatch.setattr(f"edgeclf.compress.tutor.{limit}", 0)
    _, tutor = train_tutor(workshop, trial(Student(), math.inf, accuracy), seconds=1)
    student = tutored(workshop, Student(), 1000, tutor)
    assert bool(tutor.augment.warp) == bool(student.augment.warp) == warps


def test_without_a_tutor_the_baseline_teaches_only_on_scarce_data(workshop):
    student = Student(teacher=0)
    assert untutored(workshop, student, 1000, trial(student, 1)).teacher > 0
    workshop.lesson = workshop.lesson.for_student(student)  # No blends fill it up.
    assert untutored(workshop, student, 1000, trial(student, 1)) == student


@pytest.fixture
def workshop(trained):
    return open_workshop(trained.subject, Limits())


def trial(student, loss, accuracy=0.9):
    costs = {"int8_bytes": 1, "latency": 1, "val_accuracy": accuracy, "finalist": False}
    return Result(student, Candidate(family="strided", widths=student.widths, **costs), loss, 1)


def falling_loss():
    """Every network solves these patterns, so let each seem better than the one before."""
    turns = itertools.count(1)
    return lambda workshop, graph: (1.0, 1 / next(turns))


def test_with_no_budget_a_users_model_shrinks_and_holds(cli, trained, data):
    cli("search", trained.subject.folder / "baseline.tflite", "--data", data, *BRIEFLY)
    found = open_bundle("exported/baseline-search")
    assert found.tflite.stat().st_size < found.baseline.stat().st_size / 20
    cli("run", found.folder / "recipe.toml")


def test_an_impossible_budget_says_what_is_needed_before_training(cli, recipe, data):
    result = cli("search", recipe, "--data", data, "--flash", "1k", code=1)
    assert "The nearest needs --flash " in result.stdout
    assert not Path("runs").exists()


def test_instructions_on_a_target_are_a_budget(cli, run_folder, tool):
    tool("qemu-system-arm")
    target = "--target", "cortex-m4"
    cli("search", run_folder, *target, "--max-instructions", 30_000, *BRIEFLY)
    from edgeclf.bench.emulator import emulate

    assert emulate(open_bundle("exported/net-search").tflite, "cortex-m4").instructions <= 30_000


def test_two_workers_share_a_study_and_a_killed_one_resumes(run_folder, tool, tmp_path_factory):
    def worker(name, minutes):
        options = "--flash", "6k", "--minutes", minutes, "--storage", url, "--out", name
        command = sys.executable, "-m", "edgeclf", "search", run_folder, *options
        return subprocess.Popen(
            list(map(str, command)), cwd=home, stderr=subprocess.PIPE, text=True
        )

    def finished():
        storage = parse_url(url).render_as_string()
        (name,) = optuna.get_all_study_names(storage)
        trials = optuna.load_study(study_name=name, storage=storage).trials
        return [trial.user_attrs for trial in trials if trial.state.name == "COMPLETE"]

    home = tmp_path_factory.mktemp("workers")
    with run_mariadb(tool("mariadb-install-db"), tool("mariadbd"), home) as socket:
        url = new_database(socket)
        with worker("killed", 5) as doomed:
            next(line for line in doomed.stderr if "strided" in line)
            while not finished():
                time.sleep(0.1)
            doomed.kill()
        before = finished()
        for process in [worker("first", 0.4), worker("second", 0.4)]:
            log = process.communicate()[1]
            assert process.returncode == 0, log
        after = finished()
    assert after[: len(before)] == before
    assert sum(trial["candidate"]["finalist"] for trial in after) == 2
    seen = [open_bundle(home / name).manifest.search.candidates for name in ("first", "second")]
    assert max(map(len, seen)) == len(after)
