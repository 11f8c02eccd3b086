import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

import tiny
from edgeclf.data.load import load_dataset
from edgeclf.errors import InputError
from edgeclf.firmware.arena import tflm_arena
from edgeclf.graph.read import read_graph
from edgeclf.verify.api import verify_bundle, verify_file
from faults import FAULTS, edit, swap_classes, values

DOCS = (Path(__file__).parents[2] / "docs/gate.md").read_text(encoding="utf-8")
AWKWARD = ("<img src=x>", "a | b", "*&amp;*\x07", "[x](http://y) `z`")


def verdict(cli, *arguments, code=0):
    return json.loads(cli("verify", *arguments, "--json", code=code).stdout)


def failed(document):
    return [check["name"] for check in document["checks"] if not check["passed"]]


def test_the_report_has_every_part_within_80_columns(cli, bundle):
    FAULTS["two_classes_swapped"][0](bundle)
    output = cli("verify", code=1).stdout
    for part in (
        "Confusion of baseline.tflite",
        "Confusion of model.int8.tflite",
        "Difference",
        "recall",
        "precision",
        "agreement",
        "ties",
        "95% interval",
        "changed class",
    ):
        assert part in output
    assert max(map(len, output.splitlines())) <= 80


def test_many_classes_show_those_that_moved(cli, tmp_path):
    classes = [f"a rather long class name {i}" for i in range(30)]
    bundle = tiny.make_bundle(tmp_path, classes=classes[::-1], noise=20, train=1200, test=900)
    FAULTS["two_classes_swapped"][0](bundle)
    output = cli("verify", code=1).stdout
    assert "the 10 of 30 that moved most" in output
    assert re.search(r"^1 a rather.* \+30 +-30", output, re.MULTILINE)
    assert max(map(len, output.splitlines())) <= 80


def test_json_agrees_with_itself(cli, bundle):
    FAULTS["weights_zeroed"][0](bundle)
    document = verdict(cli, code=1)
    first = document["comparisons"][0]
    before, after = np.array(first["reference_confusion"]), np.array(first["confusion"])
    assert (after - before).tolist() == first["confusion_difference"]
    assert (document["baseline_accuracy"], document["accuracy"]) == (
        before.trace() / 400,
        after.trace() / 400,
    )
    assert len(first["changed"]) == round(400 * (1 - first["agreement"])) > 0
    assert first["drop_interval"][0] < first["drop"] < first["drop_interval"][1]
    assert [each["recall"] for each in first["classes"]] == list(after.diagonal() / 100)


def test_a_manifests_verdict_holds_no_path_and_no_image(bundle, tmp_path):
    FAULTS["weights_zeroed"][0](bundle)
    text = json.dumps(verify_bundle(tiny.seal(bundle)).to_json(), allow_nan=False)
    assert str(tmp_path) not in text
    assert '"changed"' not in text


def test_it_runs_silently_without_tensorflow(bundle):
    blocked = "import sys; sys.modules.update(tensorflow=None, keras=None, tf_keras=None);"
    command = [sys.executable, "-c", blocked + "from edgeclf.cli.main import main; main()"]
    result = subprocess.run([*command, "verify", bundle.folder], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Gate passed" in result.stdout


def test_a_small_test_set_says_what_could_hide(cli, tmp_path):
    tiny.make_bundle(tmp_path, int8=False, test=48)
    # No answer differs, so the bound is 1.96 × √2 / (n + 2).
    assert verdict(cli)["notes"] == [
        "With 48 test images, a loss of up to 5.5 points could hide, "
        "and of 19.8 in one class (95% bounds)."
    ]


def test_nothing_to_compare_is_an_error(cli, bundle, tmp_path):
    data = load_dataset(tmp_path / "data.npz")
    empty = type(data)(**vars(data) | {"test": data.test.take(np.arange(0))})
    with pytest.raises(InputError, match="no test images"):
        verify_bundle(bundle, data=empty)
    assert "--baseline" in cli("verify", bundle.tflite, code=2).stderr
    assert "no file" in cli("verify", bundle.tflite, "--baseline", "no.tflite", code=2).stderr
    shutil.copy(bundle.baseline, "a.tflite")
    assert "--data" in cli("verify", "a.tflite", "--baseline", "a.tflite", code=2).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "--max-drop nan",
        "--max-drop -1",
        "--max-slowdown 0",
        "--flash big",
        "--min-accuracy 101",
        "--input-range 0,1",
        "--baseline x.tflite",
        "--against nowhere",
        "--junit a --markdown a",
    ],
)
def test_bad_options(cli, bundle, arguments):
    assert "Error" in cli("verify", *arguments.split(), code=2).stderr


def test_foreign_files(cli, bundle):
    graph = read_graph(bundle.baseline)
    Path("nchw.onnx").write_bytes(tiny.to_onnx(graph.ending_at(3), channels_first=True, batch="n"))
    shutil.copy(bundle.tflite, "theirs.TFLITE")
    document = verdict(cli, "theirs.TFLITE", "--baseline", "nchw.onnx", "--data", "data.npz")
    inside = verdict(cli)
    assert document["baseline_accuracy"] == inside["baseline_accuracy"]
    assert document["accuracy"] == inside["accuracy"]
    assert verdict(cli, bundle.onnx, "--baseline", bundle.baseline)["passed"]


@pytest.mark.parametrize("suffix", ["", "_test"])
def test_a_file_is_judged_on_all_of_unsplit_data(cli, bundle, suffix):
    with np.load("data.npz") as arrays:
        np.savez("one.npz", **{f"{role}{suffix}": arrays[f"{role}_test"] for role in "xy"})
    for path in (bundle.tflite, bundle.baseline):
        shutil.copy(path, path.name)
    document = verdict(
        cli, bundle.tflite.name, "--baseline", "baseline.tflite", "--data", "one.npz"
    )
    assert document["images"] == 400
    assert any("inflated" in note for note in document["notes"]) == (not suffix)


def test_float_data(cli, bundle):
    with np.load("data.npz") as arrays:
        np.savez(
            "floats.npz",
            **{
                **arrays,
                "x_test": arrays["x_test"] / np.float32(255) * 0.999,
                "x_train": arrays["x_train"] / np.float32(255) * 0.999,
            },
        )
    floats = load_dataset("floats.npz")
    contract = bundle.manifest.input.model_copy(update={"dtype": "float32"})
    assert floats.test.images.dtype == "float32"
    tiny.seal(bundle, input=contract)
    verdict = verify_file(bundle.tflite, bundle.baseline, data=floats)
    assert verdict.passed
    assert verdict.accuracy > 0.9


def test_a_hybrid_file_is_called_so_and_fails_only_if_called_int8(cli, bundle):
    FAULTS["hybrid_called_int8"][0](bundle)
    for name, code in (("small.tflite", 0), ("small_INT8.tflite", 1)):
        shutil.copy(bundle.tflite, name)
        assert "is hybrid" in cli("verify", name, "--baseline", bundle.baseline, code=code).stdout


def test_labels_give_a_foreign_models_order(cli, bundle):
    for name in ("a.tflite", "b.tflite"):
        edit(Path(name), -1, swap_classes, source=bundle.baseline)
    arguments = "verify", "a.tflite", "--baseline", "b.tflite", "--data", "data.npz"
    assert "--labels" in cli(*arguments, code=2).stderr
    Path("order.txt").write_text("dog\ncat\nT-shirt/top\nankle boot\n")
    cli(*arguments, "--labels", "order.txt")


def test_a_worse_baseline_cannot_hide_a_regression(cli, bundle, tmp_path):
    worse = tiny.make_bundle(tmp_path, "worse", int8=False)
    edit(
        worse.tflite,
        -1,
        lambda layer: values(layer, bias=lambda bias: bias + np.array([8, 0, 0, 0])),
    )
    worse.baseline.write_bytes(worse.tflite.read_bytes())
    worse.onnx.write_bytes(tiny.to_onnx(read_graph(worse.tflite)))
    tiny.seal(worse)
    assert verdict(cli, "worse")["passed"]
    document = verdict(cli, "worse", "--against", "tiny", code=1)
    assert "accuracy drop since release" in failed(document)
    assert document["diagnosis"]["cause"] == "regression"
    assert verdict(cli, "tiny", "--against", "worse")["passed"]


def test_the_last_release_may_order_its_classes_differently(cli, bundle, tmp_path):
    old = tiny.make_bundle(tmp_path, "old")
    labels = ("dog", "cat", *tiny.CLASSES[2:])
    edit(old.tflite, -1, swap_classes)
    old.labels_file.write_text("\n".join(labels))
    tiny.seal(old, labels=labels)
    assert verdict(cli, "tiny", "--against", "old")["comparisons"][-1]["agreement"] == 1
    old.tflite.write_bytes(bundle.tflite.read_bytes())
    old.labels_file.write_text("0\n1\n2\n3\n")
    tiny.seal(old, labels=tuple("0123"))
    assert verdict(cli, "tiny", "--against", "old")["comparisons"][-1]["agreement"] == 1
    old.tflite.write_bytes(b"")
    assert "whole bundle" in cli("verify", "tiny", "--against", "old", code=2).stderr


def test_the_last_release_may_take_another_size(cli, bundle, tmp_path):
    small = load_dataset(tmp_path / "data.npz", shape=(12, 10, 1))
    (tmp_path / "old").mkdir()
    arrays = {"x_train": small.train.images, "y_train": small.train.labels, "classes": tiny.CLASSES}
    np.savez(
        tmp_path / "old/data.npz", x_test=small.test.images, y_test=small.test.labels, **arrays
    )
    old = tiny.make_bundle(tmp_path / "old")
    last = verdict(cli, "tiny", "--against", old.folder)["comparisons"][-1]
    assert last["reference_accuracy"] == verify_bundle(old).accuracy


def test_budgets(cli, bundle):
    size, arena = bundle.tflite.stat().st_size, tflm_arena(bundle.tflite).bytes
    accuracy = round(100 * verdict(cli)["accuracy"], 2)
    assert verdict(cli, "--flash", size, "--ram", arena, "--min-accuracy", accuracy)["passed"]
    document = verdict(
        cli, "--flash", size - 1, "--ram", arena - 1, "--min-accuracy", "0.999", code=1
    )
    assert failed(document) == ["accuracy", "flash", "RAM"]
    assert document["diagnosis"]["cause"] == "budget"


def test_slowdown_is_a_measured_ratio(cli, bundle):
    document = verdict(cli, "--against", "tiny", "--max-slowdown", "0.001", code=1)
    assert failed(document) == ["slowdown"]
    assert document["checks"][-1]["observed"] > 0.001


def test_the_devices_arithmetic(cli, bundle, tool):
    tool("gcc")
    document = verdict(cli, "--target", "cortex-m4")
    device = document["comparisons"][0]
    assert device["file"] == "model.int8.tflite on cortex-m4"
    assert device["accuracy"] == document["accuracy"] > 0.9
    FAULTS["two_classes_swapped"][0](bundle)
    assert verdict(cli, "--target", "cortex-m4", code=1)["diagnosis"]["cause"] == "class order"


def test_junit(cli, tmp_path):
    FAULTS["two_classes_swapped"][0](tiny.make_bundle(tmp_path, classes=AWKWARD[::-1]))
    document = verdict(cli, "--junit", "out/gate.xml", code=1)
    root = ElementTree.parse("out/gate.xml").getroot()
    names = [case.get("name") for case in root.findall("testsuite/testcase")]
    failures = root.findall("testsuite/testcase/failure")
    assert root.tag == "testsuites"
    assert len(set(names)) == len(document["checks"]) == int(root.get("tests"))
    assert len(failures) == len(failed(document)) == int(root.get("failures"))
    assert all(each.get("message") in each.text and "class order" in each.text for each in failures)


def test_markdown_keeps_names_as_text(cli, tmp_path):
    FAULTS["two_classes_swapped"][0](tiny.make_bundle(tmp_path, classes=AWKWARD))
    cli("verify", "--markdown", "gate.md", code=1)
    html = MarkdownIt().enable("table").render(Path("gate.md").read_text(encoding="utf-8"))
    assert not re.search("<(img|a|em)[ >]", html)
    for cell in ("&lt;img src=x&gt;", "a | b", "[x](http://y) `z`"):
        assert f">{cell}</td>" in html
    assert html.index("FAILED") < html.index("class order") < html.index("<details>")


def test_outputs_replace_only_their_own(cli, bundle, monkeypatch):
    for _ in range(2):
        cli("verify", "--junit", "gate.xml", "--markdown", "gate.md")
    assert Path("gate.md").read_text().count("Gate passed") == 1
    Path("notes.md").write_text("mine\n")
    assert "did not write" in cli("verify", "--markdown", "notes.md", code=2).stderr
    assert Path("notes.md").read_text() == "mine\n"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "notes.md")
    cli("verify", "--markdown", "notes.md")
    assert re.match("mine\n.*Gate passed", Path("notes.md").read_text(), re.DOTALL)


def test_the_github_example_passes_actionlint(tool, tmp_path):
    (workflow := tmp_path / "gate.yml").write_text(re.findall("```yaml\n(.*?)```", DOCS, re.S)[0])
    result = subprocess.run([tool("actionlint"), workflow], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_ci_examples_run(cli, tmp_path):
    for name in ("fashion-cnn", "released"):
        tiny.make_bundle(tmp_path, name)
    blocks = re.findall("```yaml\n(.*?)```", DOCS, re.S)
    for block in blocks:
        (command,) = re.findall(r"edgeclf (verify .*(?:\n +--.*)*)", block)
        cli(*shlex.split(command))
    assert len(blocks) == 2
    assert Path("gate.xml").is_file()
