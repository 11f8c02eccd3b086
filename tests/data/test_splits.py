import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeclf.contract import SplitPlan
from edgeclf.data.load import load_dataset, load_test_images
from edgeclf.data.splits import image_key, stratified_sample
from edgeclf.errors import InputError

PLANS = ["hash", "first", "last", "random", "test", "none"]


def members(data):
    return [{i.tobytes() for i in split.images} for split in (data.train, data.val, data.test)]


@pytest.mark.parametrize("own_test", [True, False])
@pytest.mark.parametrize("validation", PLANS)
def test_splits_are_disjoint_whole_and_the_same_with_test_only(noise, npz, validation, own_test):
    images, labels, plan = noise(400), np.arange(400) % 4, SplitPlan(validation=validation)
    path = npz(x=images, y=labels)
    if own_test:
        path = npz(x=images[:300], y=labels[:300], x_test=images[300:], y_test=labels[300:])
    data = load_dataset(path, plan=plan)
    train, val, test = members(data)
    assert len(train | val | test) == len(train) + len(val) + len(test) == 400
    assert bool(val) == (validation != "none") and data.has_own_test == own_test
    assert members(load_dataset(path, plan=plan, test_only=True)) == [set(), set(), test]
    if own_test:
        given_away = {image.tobytes() for image in images[300:]} - test
        assert given_away == (val if validation == "test" else set())


def test_first_and_last_follow_the_file(noise, npz, capsys):
    images = noise(102)
    path = npz(x=images[:100], y=np.arange(100) % 2, x_test=images[100:], y_test=[0, 1])

    def val(validation, size):
        return load_dataset(path, plan=SplitPlan(validation=validation, size=size)).val.images

    assert (val("first", 10) == images[:10]).all() and (val("last", 0.2) == images[80:100]).all()
    assert (val("last", 10_000) == images[85:100]).all()
    assert "cannot spare 10,000" in capsys.readouterr().err


@pytest.mark.parametrize("validation", ["first", "last", "random"])
def test_data_sorted_by_class_is_stratified(noise, npz, validation):
    labels = np.repeat([0, 1, 2], [100, 50, 50])
    path = npz(x=noise(200), y=labels, x_test=noise(3, seed=1), y_test=[0, 1, 2])
    data = load_dataset(path, plan=SplitPlan(validation=validation, size=0.2))
    assert np.bincount(data.val.labels).tolist() == [20, 10, 10]


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.integers(8, 500), st.integers(0, 9))
def test_a_sample_has_every_class_in_proportion(counts, count, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    chosen = stratified_sample(labels, count, seed)
    assert len(set(chosen)) == len(chosen) == min(count, len(labels))
    assert (chosen == stratified_sample(labels, count, seed)).all()
    taken = np.bincount(labels[chosen], minlength=len(counts))
    assert taken.min() >= 1
    assert ((taken - 1) / counts).max() <= (taken / counts).min()


def test_adding_images_moves_no_other(noise, npz):
    images, labels = noise(400), np.arange(400) % 4
    before = members(load_dataset(npz(x=images[:300], y=labels[:300])))
    after = members(load_dataset(npz(x=images, y=labels)))
    assert all(old < new for old, new in zip(before, after, strict=True))


def test_the_model_size_moves_no_photo(tmp_path, noise, write_tree):
    write_tree(tmp_path, noise(40), np.arange(40) % 2)
    small, large = (load_dataset(tmp_path, shape=shape) for shape in ((4, 4, 1), (9, 9, 3)))
    assert (small.val.files, small.test.files) == (large.val.files, large.test.files)


def test_the_hash_never_changes():
    """From `printf '1 2 \\001\\002' | sha256sum`. Another hash would move users' images."""
    grey = np.uint8([[[1], [2]]])
    assert image_key(grey) == image_key(grey.repeat(3, 2)) == 0xD4B75F1A3EE0F068


@pytest.mark.parametrize("counts", [[30, 30], [3, 3, 40], [1000, 10], [3] * 200])
def test_every_class_of_three_or_more_is_in_every_split(noise, npz, counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    data = load_dataset(npz(x=noise(len(labels)), y=labels))
    for split in (data.train, data.val, data.test):
        assert set(split.labels) == set(range(len(counts)))


def test_constant_images_are_explained(npz):
    labels = np.arange(40) % 2
    with pytest.raises(InputError, match="three different images"):
        load_dataset(npz(x=np.ones((40, 4, 4), np.uint8) * labels[:, None, None], y=labels))


def test_duplicates_of_test_images_are_named_and_not_trained_on(
    tmp_path, noise, write_tree, capsys
):
    images = noise(24)
    write_tree(tmp_path / "train", images[:21], np.arange(21) % 2)
    write_tree(tmp_path / "test", images[20:], np.arange(4) % 2)
    train, val, test = members(load_dataset(tmp_path))
    assert (len(train | val), len(test), (train | val) & test) == (20, 4, set())
    assert "0020.png" in capsys.readouterr().err


def test_val_is_kept_or_stands_in_for_a_missing_test_split(noise, npz):
    arrays = {"x": noise(20), "y": [0, 1] * 10, "x_val": noise(2, seed=1), "y_val": [0, 1]}
    assert (load_dataset(npz(**arrays)).test.images == arrays["x_val"]).all()
    path = npz(**arrays, x_test=noise(6, seed=2), y_test=[0, 1] * 3)
    for test_only in (True, False):
        data = load_dataset(path, plan=SplitPlan(validation="test"), test_only=test_only)
        assert len(data.test) == 6
    assert (data.val.images == arrays["x_val"]).all()


def test_a_finished_model_is_judged_on_all_that_is_not_training_data(noise, npz):
    train, test = {"x": noise(6), "y": [0, 1] * 3}, {"x_test": noise(2, seed=1), "y_test": [0, 1]}
    for arrays, expected in ((train, (0, 6)), (test, (0, 2)), (train | test, (6, 2))):
        data = load_test_images(npz(**arrays), with_train=True)
        assert (len(data.train), len(data.test)) == expected
