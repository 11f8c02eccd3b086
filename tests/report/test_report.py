import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgeclf.bundle import open_bundle
from edgeclf.data.load import load_dataset
from edgeclf.data.provenance import recorded_dataset
from edgeclf.errors import InputError
from edgeclf.report import findings
from edgeclf.report.api import report_path, write_report
from edgeclf.verify.api import verify_bundle
from tiny import make_bundle, seal, write_data

PICTURES = {"samples", "mistakes", "pixels", "pca"}


def test_the_command_needs_neither_tensorflow_nor_matplotlib(bundle, tmp_path):
    blocked = "import sys; sys.modules.update(tensorflow=None, keras=None, matplotlib=None)"
    script = f"{blocked}; from edgeclf.cli.main import main; main()"
    command = [sys.executable, "-c", script, "report", bundle.folder, "--json"]
    printed = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(printed) == {"report": "reports/tiny.html", "plots": None, "passed": True}
    assert [path.name for path in (tmp_path / "reports").iterdir()] == ["tiny.html"]


def test_the_verdict_comes_from_the_gate_and_not_the_manifest(cli, tmp_path):
    made = seal(make_bundle(tmp_path), gate={"passed": True})
    made.labels_file.write_text("changed\n")
    made.folder.rename("exported/tiny.rejected")
    assert "FAILED" in cli("report", "exported/tiny.rejected").output
    page = Path("reports/tiny.rejected.html").read_text()
    assert "Do not ship" in page
    assert 'id="explorer"' in page


def test_a_float_bundle(tmp_path, timings):
    made = make_bundle(tmp_path, int8=False)
    page = write_report(made, tmp_path / "r.html", timings=timings).read_text()
    assert "No cell differs" in page
    assert "pixel − 128" not in page
    assert 'id="pruning"' not in page
    assert 'id="training"' not in page


def test_a_model_too_damaged_to_run_gets_only_the_verdict(tmp_path):
    made = make_bundle(tmp_path)
    made.tflite.write_bytes(made.tflite.read_bytes()[:500])
    page = write_report(made, tmp_path / "r.html").read_text()
    assert "Do not ship" in page
    assert 'id="explorer"' not in page


def test_without_images_the_page_knows_only_the_predictions(bundle, timings, tmp_path, monkeypatch):
    data = recorded_dataset(bundle.manifest, bundle.folder)
    options = {"timings": timings, "verdict": verify_bundle(bundle, data=data), "images": False}
    plain = write_report(bundle, tmp_path / "a.html", data=data, **options).read_bytes()
    predict = findings.predict
    monkeypatch.setattr(findings, "predict", lambda runners, test: predict(runners, data.test))
    private = replace(data.test, images=~data.test.images, files=("patient.png",) * len(data.test))
    other = replace(data, source="/secret/ward", test=private)
    assert write_report(bundle, tmp_path / "b.html", data=other, **options).read_bytes() == plain
    assert str(bundle.folder.parent).encode() not in plain


def test_plots_are_written_and_private_ones_removed(bundle, timings, tmp_path):
    folder, out = tmp_path / "plots", tmp_path / "r.html"
    write_report(bundle, out, timings=timings, plots=folder)
    everything = {path.stem for path in folder.iterdir()}
    assert len(everything) == 12
    assert all(len(Image.open(file).getcolors(2**24)) > 20 for file in folder.iterdir())
    write_report(bundle, out, timings=timings, plots=folder, images=False)
    assert {path.stem for path in folder.iterdir()} == everything - PICTURES
    Image.new("L", (1, 1)).save(folder / "loss.png")
    with pytest.raises(InputError, match=r"loss\.png exists and edgeclf did not write it"):
        write_report(bundle, out, timings=timings, plots=folder)


def test_it_replaces_only_a_report_and_stays_out_of_the_bundle(cli, bundle):
    Path("mine.html").write_text("<!doctype html>\n<p>Mine</p>")
    assert "did not write" in cli("report", bundle.folder, "--out", "mine.html", code=2).output
    assert Path("mine.html").read_text().endswith("Mine</p>")
    assert "is a folder" in cli("report", bundle.folder, "--out", ".", code=2).output
    for option in ("--out", "--plots"):
        result = cli("report", bundle.folder, option, bundle.folder / "inside", code=2)
        assert "in the bundle" in result.output


def test_default_names(bundle, tmp_path):
    assert report_path(bundle, images=False) == Path("reports/tiny.no-images.html")
    moved = open_bundle(shutil.copytree(bundle.folder, tmp_path / "out.rejected"))
    assert report_path(seal(moved, name="../../net")) == Path("reports/net.rejected.html")


def test_float_data_in_which_a_class_has_no_test_image(tmp_path, timings):
    arrays = dict(np.load(write_data(tmp_path / "pixels.npz", noise=20)))
    kept = arrays["y_test"] != 3
    arrays |= {"x_test": arrays["x_test"][kept], "y_test": arrays["y_test"][kept]}
    arrays |= {key: np.float32(arrays[key] / 250 - 0.01) for key in ("x_train", "x_test")}
    np.savez(tmp_path / "floats.npz", **arrays)
    made = make_bundle(tmp_path, noise=20)
    made = seal(made, input=made.manifest.input.model_copy(update={"dtype": "float32"}))
    data = load_dataset(tmp_path / "floats.npz")
    page = write_report(made, tmp_path / "r.html", data=data, timings=timings).read_text()
    assert "round(value / 0.00392157) -128" in page
    assert "gets every test image right" in page
    assert "nan%" not in page
