import shutil

import numpy as np
import pytest

from edgeclf.contract import InputContract, SplitPlan
from edgeclf.data import provenance
from edgeclf.data.load import load_dataset
from edgeclf.data.provenance import data_record, fingerprint, recorded_dataset
from edgeclf.errors import InputError
from edgeclf.records import Record

LABELS = np.arange(200) % 2


def record_of(source, folder, validation="hash"):
    plan = SplitPlan(validation=validation)
    data = load_dataset(source, plan=plan)
    height, width, channels = data.test.images.shape[1:]
    contract = InputContract(height=height, width=width, channels=channels, white=data.white)
    stored = data_record(data, plan, folder)
    return Record(name="m", labels=data.classes, input=contract, data=stored, seed=0), data


def pixels(split):
    return {image.tobytes() for image in split.images}


def test_a_project_can_move(tmp_path, noise, write_tree):
    write_tree(tmp_path / "old/photos", noise(30), LABELS[:30])
    record, data = record_of(tmp_path / "old/photos", tmp_path / "old/exported/m")
    assert record.data.source == "../../photos"
    (tmp_path / "old").rename(tmp_path / "new")
    assert pixels(recorded_dataset(record, tmp_path / "new/exported/m").val) == pixels(data.val)
    shutil.rmtree(tmp_path / "new/photos")
    with pytest.raises(InputError, match=r"no longer at .*photos; name it with --data"):
        recorded_dataset(record, tmp_path / "new/exported/m")


@pytest.mark.parametrize("validation", ["hash", "test"])
def test_another_format_matches_quietly(tmp_path, noise, npz, write_tree, capsys, validation):
    train, test = noise(20), noise(30, seed=1)
    path = npz(x=train, y=LABELS[:20], x_test=test, y_test=LABELS[:30])
    record, data = record_of(path, tmp_path, validation)
    write_tree(tmp_path / "photos/train", train, LABELS[:20])
    write_tree(tmp_path / "photos/test", test, LABELS[:30])
    for other in ("photos", "photos/test"):
        found = recorded_dataset(record, tmp_path, str(tmp_path / other), test_only=True)
        assert pixels(found.test) == pixels(data.test)
    assert "not the recorded" not in capsys.readouterr().err


def test_a_changed_pixel_or_label_stops_the_gate_until_accepted(tmp_path, noise, npz, capsys):
    arrays = {"x": noise(20), "y": LABELS[:20], "x_test": noise(4, seed=1), "y_test": LABELS[:4]}
    record, _ = record_of(npz(**arrays), tmp_path)
    touched = arrays["x_test"].copy()
    touched[0, 0, 0, 0] ^= 1
    for change in ({"x_test": touched}, {"y_test": [1, 1, 0, 1]}):
        path = npz(**arrays | change)
        with pytest.raises(InputError, match="not those that m was made with"):
            recorded_dataset(record, tmp_path, test_only=True)
        assert len(recorded_dataset(record, tmp_path, str(path), test_only=True).test) == 4
        assert "not the recorded ones" in capsys.readouterr().err


def test_all_of_a_new_unsplit_set_is_tested(tmp_path, noise, npz):
    record, _ = record_of(npz(x=noise(200), y=LABELS), tmp_path)
    new = npz("new.npz", x=noise(2, seed=1), y=[0, 1])
    assert len(recorded_dataset(record, tmp_path, str(new), test_only=True).test) == 2


@pytest.mark.parametrize("remembered", [2000, 100])
def test_the_gate_never_sees_training_images(tmp_path, noise, npz, monkeypatch, remembered):
    monkeypatch.setattr(provenance, "REMEMBERED", remembered)
    record, data = record_of(npz(x=noise(200), y=LABELS), tmp_path)
    grown = npz("grown.npz", x=np.vstack([noise(200), noise(200, seed=1)]), y=np.tile(LABELS, 2))
    for test_only in (True, False):
        test = pixels(recorded_dataset(record, tmp_path, str(grown), test_only=test_only).test)
        assert test > pixels(data.test) and not test & (pixels(data.train) | pixels(data.val))
    leaked = npz("leaked.npz", x_test=data.train.images, y_test=data.train.labels)
    with pytest.raises(InputError, match="trained or validated on"):
        recorded_dataset(record, tmp_path, str(leaked), test_only=True)


def test_digits_saved_as_pictures_match_digits(tmp_path, write_tree):
    record, data = record_of("digits", tmp_path)
    assert (record.data.source, len(data.test), data.white) == ("digits", 360, 16)
    write_tree(tmp_path, np.round(data.test.images * (255 / 16)).astype(np.uint8), data.test.labels)
    found = recorded_dataset(record, tmp_path, str(tmp_path), test_only=True)
    assert fingerprint(found.test, found.classes) == record.data.fingerprints["test"]
