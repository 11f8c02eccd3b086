import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edgeclf.bundle import open_bundle
from edgeclf.graph.precision import precision
from edgeclf.graph.read import read_graph
from edgeclf.pipeline.train import train
from edgeclf.runs import open_run
from edgeclf.runtimes.runner import open_runner
from tiny import write_data

BUNDLE = {"model.int8.tflite", "model.int8.onnx", "baseline.tflite", "labels.txt", "manifest.json"}


def test_the_quick_start_does_the_whole_job_without_log_noise(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "edgeclf", "run", "digits-mlp"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Gate passed" in done.stdout
    assert not any(noise in done.stderr for noise in ("WARNING", "INFO", "oneDNN", "Warning"))
    bundle = open_bundle(tmp_path / "exported" / "digits-mlp")
    assert {path.name for path in bundle.folder.iterdir()} == BUNDLE
    assert bundle.manifest.gate["accuracy"] > 0.95
    assert bundle.tflite.stat().st_size < bundle.baseline.stat().st_size / 3
    assert str(tmp_path) not in (bundle.folder / "manifest.json").read_text()
    assert (tmp_path / "reports" / "digits-mlp.html").is_file()


def test_the_steps_work_one_by_one_with_no_names(cli, recipe, data):
    cli("train", recipe, "--data", data)
    steps = json.loads(cli("prune", "--epochs", 1, "--json").stdout)["steps"]
    chosen = next(step for step in steps if step["chosen"])
    assert chosen["int8_bytes"] < steps[0]["int8_bytes"] / 4
    assert chosen["macs"] < steps[0]["macs"] / 4
    cli("export", "--int8")
    graph = read_graph(open_bundle().tflite)
    assert precision(graph) == "integer-only"
    assert not {"MUL", "ADD", "MAX_POOL_2D"} & {layer.op for layer in graph.layers}
    assert (graph.input.quant.scale[0], graph.input.quant.zero_point[0]) == (
        np.float32(1 / 255),
        -128,
    )
    cli("verify")
    cli("bench")

    cli("train", recipe, "--data", data, "--epochs", 2)
    assert open_run(Path("runs/net")).pruned is None
    assert open_run(Path("runs/net.previous")).pruned.is_file()


def test_training_repeats_for_a_seed_and_differs_between_seeds(trained, recipe, data, tmp_path):
    again = train(recipe, str(data), out=tmp_path / "again", seeds=2)
    assert again.subject.baseline == trained.subject.baseline
    assert [score.seed for score in again.scores] == [0, 1] and again.spread is not None
    other = train(recipe, str(data), out=tmp_path / "other", seed=1)
    assert other.subject.baseline != trained.subject.baseline


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_plain_keras_opens_the_model(trained, name):
    import keras

    images, subject = trained.subject.dataset.test.images[:20], trained.subject
    model = keras.models.load_model(subject.folder / name, compile=False)
    wanted = open_runner(subject.baseline, subject.record.input).outputs(images)
    np.testing.assert_allclose(model(images / 255), wanted, atol=1e-5)


def test_tensorboard_logs_on_request(cli, recipe, data):
    cli("train", recipe, "--data", data, "--epochs", 2, "--tensorboard")
    assert list(Path("runs/net/logs").rglob("events.out.tfevents.*"))


@pytest.mark.parametrize("flags", [[], ["--logits"], ["--int8", "--logits"]])
def test_float_and_logit_exports(cli, run_folder, trained, flags):
    cli("export", run_folder, *flags)
    bundle, images = open_bundle(), trained.subject.dataset.test.images[:50]
    assert bundle.folder.name == ("net" if "--int8" in flags else "net-float")
    lite, ort = (
        open_runner(path, bundle.manifest.input).outputs(images)
        for path in (bundle.tflite, bundle.onnx)
    )
    assert np.allclose(lite.sum(axis=1), 1, atol=1e-4) == ("--logits" not in flags)
    np.testing.assert_allclose(ort, lite, atol=0.3 if "--int8" in flags else 1e-4)


def test_a_failed_gate_leaves_the_last_bundle_whole(cli, run_folder, data, tmp_path):
    cli("export", run_folder, "--int8")
    good = Path("exported/net/model.int8.tflite").read_bytes()
    cli("prune", run_folder, "--epochs", 1, "--prune-only")
    assert "MAX_POOL_2D" in {layer.op for layer in read_graph(open_run(run_folder).pruned).layers}
    spoil(open_run(run_folder).pruned)
    assert "Rejected" in cli("export", run_folder, "--int8", code=1).stdout
    assert Path("exported/net/model.int8.tflite").read_bytes() == good
    assert not open_bundle("exported/net.rejected").manifest.gate["passed"]
    cli("export", run_folder, "--int8", "--stage", "baseline")
    assert Path("exported/net.previous/model.int8.tflite").read_bytes() == good


def spoil(path):
    from edgeclf.graph.write import write_graph

    graph = read_graph(path)
    erased = graph.output.with_weights(graph.output.kernel, graph.output.offsets - [99, 0, 0, 0])
    path.write_bytes(write_graph(graph.replacing({len(graph.layers) - 1: erased})))


def test_when_nothing_can_go_the_model_is_kept(cli, run_folder):
    result = cli("prune", run_folder, "--epochs", 1, "--max-drop", 0)
    assert "kept whole" in result.stdout
    assert open_run(run_folder).pruned is None


def test_sparsity_reaches_the_exported_file(cli, run_folder):
    assert "only the gzip" in cli("prune", run_folder, "--sparsity", 0.8, "--epochs", 1).stdout
    assert "only the gzip" in cli("export", run_folder, "--int8").stdout
    assert 0.78 < open_bundle().manifest.sparsity < 0.85


@pytest.mark.parametrize("name", ["small-cnn", "small-mlp"])
def test_the_small_recipes_fit_themselves_to_the_data(cli, data, name):
    result = cli("train", name, "--data", data, "--size", "20x16", "--epochs", 3, "--json")
    assert json.loads(result.stdout)["test_accuracy"] > 0.8
    assert open_run(Path("runs", name)).record.input.shape == (20, 16, 3)


def test_float_data_is_exported_with_its_own_scale(cli, recipe, data):
    arrays = dict(np.load(data))
    for key in ("x_train", "x_test"):
        arrays[key] = arrays[key].astype(np.float32) * 0.31 - 80
    np.savez("decibels.npz", **arrays)
    cli("train", recipe, "--data", "decibels.npz")
    cli("export", "--int8")
    assert open_bundle().manifest.input.dtype == "float32"
    assert json.loads(cli("verify", "--json").stdout)["accuracy"] > 0.95


def test_an_export_on_other_data_still_knows_the_baselines_images(cli, run_folder, data, tmp_path):
    other = write_data(tmp_path / "other.npz", train=600, test=600, noise=24)
    cli("export", run_folder, "--int8", "--data", other)
    with np.load(data) as arrays:
        np.savez("leak.npz", x_test=arrays["x_train"], y_test=arrays["y_train"])
    assert "trained or validated on" in cli("verify", "--data", "leak.npz", code=2).stderr
