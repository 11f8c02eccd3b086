import json

import numpy as np
import pytest
from PIL import Image

from edgeclf.contract import InputContract
from edgeclf.data.inputs import read_inputs
from edgeclf.data.load import load_dataset
from edgeclf.errors import InputError
from edgeclf.runtimes.runner import open_runner
from tiny import CLASSES, make_bundle


@pytest.fixture
def bundle(tmp_path):
    return make_bundle(tmp_path)


def test_predict_sees_photos_as_training_does(cli, bundle, tmp_path, noise, write_tree):
    write_tree(tmp_path / "photos", noise(12, (31, 40, 3)), ["cat", "dog"] * 6)
    train = load_dataset("photos", shape=bundle.manifest.input.shape).train
    for model in ("tflite", "onnx", "baseline"):
        expected = open_runner(getattr(bundle, model), bundle.manifest.input)
        rows = json.loads(cli("predict", "tiny", "photos", "--json", "--model", model).stdout)
        found = {row["file"]: row for row in rows}
        assert len(rows) == 12 and tuple(rows[0]) == ("file", "label", "probabilities")
        for file, scores in zip(train.files, expected.probabilities(train.images), strict=True):
            assert found[file]["label"] == CLASSES[scores.argmax()]
            assert found[file]["probabilities"] == pytest.approx(
                dict(zip(CLASSES, scores, strict=True))
            )


def test_invert_and_arrays(cli, bundle, tmp_path):
    test = load_dataset(tmp_path / "data.npz").test
    Image.fromarray(test.images[0]).save("plain.png")
    Image.fromarray(255 - test.images[0]).save("paper.png")
    np.save("array.npy", test.images[0] / 255)
    results = [
        json.loads(cli("predict", bundle.folder, *arguments, "--json").stdout)[0]["probabilities"]
        for arguments in (["plain.png"], ["paper.png", "--invert"], ["array.npy"], ["paper.png"])
    ]
    assert results[0] == results[1] == results[2] != results[3]
    assert CLASSES[test.labels[0]] in cli("predict", "tiny", "plain.png").stdout


def test_pictures_come_down_to_the_white_of_the_model(tmp_path):
    Image.fromarray(np.uint8([[0, 128, 255]])).save(tmp_path / "a.png")
    contract = InputContract(height=1, width=3, channels=1, white=16)
    ((_, image),) = read_inputs([tmp_path], contract, invert=True)
    assert image.ravel().tolist() == [16, 8, 0]


def test_a_model_of_floats_takes_arrays_as_they_are(tmp_path):
    contract = InputContract(height=1, width=2, channels=1, dtype="float32")
    np.save(tmp_path / "a.npy", [[0.0, 1.0]])
    ((_, image),) = read_inputs([tmp_path], contract)
    assert image.ravel().tolist() == [0, 1]
    Image.new("L", (2, 1)).save(tmp_path / "b.png")
    with pytest.raises(InputError, match=r"b\.png .* takes floats"):
        list(read_inputs([tmp_path], contract))


def test_predict_names_what_is_wrong(cli, bundle, tmp_path):
    Image.new("L", (9, 9)).save("good.png")
    (tmp_path / "bad.jpg").write_text("no image")
    (tmp_path / "empty").mkdir()
    for name in ("bad.jpg", "gone.png", "empty"):
        result = cli("predict", "tiny", "good.png", name, "good.png", "--json", code=2)
        assert name in result.stderr and not result.stdout
    bundle.tflite.write_bytes(bundle.tflite.read_bytes() + b"\0")
    assert "not the file that was exported" in cli("predict", "tiny", "good.png", code=2).stderr


def test_baselines_reach_the_known_figures_on_digits(cli):
    result = json.loads(cli("baselines", "--data", "digits", "--json").stdout)
    commonest, linear, svm = (score["accuracy"] for score in result["scores"])
    assert (result["images"], result["folds"]) == (1437, 5)
    assert (commonest, linear, svm) == pytest.approx((0.10, 0.965, 0.98), abs=0.01)


def test_baselines_state_their_sample(cli, noise, npz):
    path = npz(x=noise(60, (40, 80)), y=[0, 1] * 30, x_test=noise(1, (40, 80), 1), y_test=[0])
    output = cli("baselines", "--data", path, "--sample", 20).stdout
    assert "a sample of 20 of the 60" in output and "22×45×1" in output
    few = npz("few.npz", x=noise(8), y=[0, 1] * 4)
    assert "needs two classes with 5" in cli("baselines", "--data", few, code=2).stderr
