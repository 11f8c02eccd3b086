"""How new networks are taught."""

import numpy as np
import pytest

from edgeclf.compress.students import build_student
from edgeclf.contract import InputContract
from edgeclf.data.dataset import Dataset, Split
from edgeclf.data.splits import keeping_validation
from edgeclf.pipeline.prune import open_workshop
from edgeclf.pipeline.train import train
from edgeclf.recipe import Augment, Recipe, Student
from edgeclf.training import normalised
from edgeclf.training.backend import keras
from edgeclf.training.batches import Length, batches
from edgeclf.training.distil import distil
from edgeclf.training.lesson import BATCH, Lesson, logits_of
from edgeclf.verify.gate import Limits
from tiny import write_data

CONTRACT = InputContract(height=8, width=8, channels=1)
LABELS = np.arange(256) % 2
PLAIN = Split(np.uint8(LABELS * 200).repeat(64).reshape(-1, 8, 8, 1), LABELS)


def lesson_of(data, **settings):
    return Lesson(data, np.zeros((len(data), 2), np.float32), CONTRACT, Augment(), **settings)


def test_only_the_named_classes_are_flipped():
    images = np.zeros((256, 2, 2, 1), np.uint8)
    images[:, :, 0] = 1
    ((taken, at, _),) = batches(Split(images, LABELS), Augment(flip=(1,)), 256, Length(1), seed=0)
    flipped, labels = taken[0, :, 0, 1, 0], LABELS[at[0]]
    assert not flipped[labels == 0].any() and 0.3 < flipped[labels == 1].mean() < 0.7


def test_erasing_takes_one_patch_of_half_the_images_and_stops_at_the_end():
    whole = PLAIN.images.copy()
    chunks = list(batches(PLAIN, Augment(erase=0.5), 256, Length(20), seed=0))
    first, last = ((taken != whole[at]).sum((2, 3, 4)) for taken, at, _ in (chunks[0], chunks[-1]))
    assert first.max() == 16 and 0.4 < (first > 0).mean() < 0.6
    assert not last.any() and (PLAIN.images == whole).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_warps_turn_about_the_centre_and_stop_at_the_end(dtype):
    images = np.zeros((256, 21, 41, 1), dtype)
    images[:, 9:12, 10:31] = 200
    chunks = list(batches(Split(images, LABELS), Augment(warp=0.3), 256, Length(20), seed=0))
    first, last = chunks[0][0][0, ..., 0], chunks[-1][0][0]
    assert first.dtype == dtype and (last == images).all()
    np.testing.assert_allclose(first[:, 10, 20], 200, atol=0.01)
    heights = first[:, :, 27] @ np.arange(21) / first[:, :, 27].sum(1) - 10
    assert 1 < heights.max() < 2.5 and -2.5 < heights.min() < -1


def test_a_tutor_is_asked_about_the_very_blends_that_the_student_sees():
    def tutor(images):
        return np.float32(images[:, :2, 0, 0])

    inputs, logits, truth, _ = next(lesson_of(PLAIN, tutor=tutor).steps(Length(40), seed=0))
    np.testing.assert_allclose(inputs[..., 0, 0, 0] * 255, logits[..., 0], atol=1e-3)
    np.testing.assert_allclose(truth[..., 1] * 200, logits[..., 0], atol=0.51)
    np.testing.assert_allclose(truth.sum(-1), 1, atol=1e-6)
    assert 0.1 < np.mean(truth[..., 1] % 1 > 0) < 0.4


@pytest.mark.parametrize("bfloat16", [False, True])
def test_batchnorm_folds_into_a_network_that_has_learnt(monkeypatch, bfloat16):
    monkeypatch.setattr(normalised, "_has_bfloat16", lambda: bfloat16)
    monkeypatch.setattr(normalised, "_FEWEST_MACS_TO_HALVE", 0)
    random = np.random.default_rng(0)
    data = Split(PLAIN.images // 8 + random.integers(200, size=(256, 8, 8, 1), dtype="u1"), LABELS)
    student = Student(family="separable", widths=(8, 8, 8), depth=2, until=2, padding="same")
    network = normalised.Normalised(build_student(student, CONTRACT.shape, 2, seed=0))
    distil(network, lesson_of(data, teacher=0), Length(200), seed=0)
    folded = logits_of(network.to_graph(), data.images, CONTRACT)
    assert (folded.argmax(1) == LABELS).mean() > 0.98
    trained = network(np.float32(data.images[: 2 * BATCH] / 255)).numpy()
    assert np.abs(folded - trained).mean() < 0.1 * np.abs(trained).mean()


def test_lent_validation_images_are_no_longer_validated_on():
    images = np.arange(256, dtype=np.uint8).reshape(-1, 1, 1, 1)
    train, val, test = (Split(images[part], LABELS[part]) for part in np.s_[:100, 100:200, 200:])
    lent = keeping_validation(Dataset("", ("a", "b"), train, val, test), 40)
    assert np.bincount(lent.val.labels).tolist() == [20, 20] and lent.test is test
    assert sorted([*lent.train.images.ravel(), *lent.val.images.ravel()]) == list(range(200))
    assert (lent.train.images.ravel() % 2 == lent.train.labels).all()


@pytest.mark.filterwarnings("error:Skipping variable loading")
def test_a_model_trained_with_muon_opens_in_plain_keras(tmp_path):
    layers = [{"type": "separable", "filters": 8, "batchnorm": True}]
    recipe = Recipe(name="net", layers=layers, training={"optimizer": "muon", "epochs": 3})
    trained = train(recipe, str(write_data(tmp_path / "data.npz", noise=10)), out=tmp_path / "net")
    assert trained.mean > 0.95
    assert type(keras.models.load_model(trained.model_file).optimizer) is keras.optimizers.Adam


def test_a_recipe_can_warp_its_images(tmp_path):
    layers, training = [{"type": "dense", "units": 64}], {"epochs": 40}
    recipe = Recipe(name="net", layers=layers, training=training, augment={"warp": 0.02})
    trained = train(recipe, str(write_data(tmp_path / "data.npz", noise=10)), out=tmp_path / "net")
    assert trained.mean > 0.9


@pytest.mark.parametrize(
    ("columns", "flipped"),
    [([(1, 6), (2, 5)], True), ([(1, 6), (2, 5), 0, 7], (0, 1)), ([(1, 6), 2, 5, 0, 7], False)],
)
def test_classes_are_flipped_unless_most_mirror_images_are_of_another(tmp_path, columns, flipped):
    labels = np.arange(2000) % len(columns)
    images = np.random.default_rng(0).integers(50, size=(2000, 8, 8), dtype="u1")
    for label, lit in enumerate(columns):
        images[np.ix_(labels == label, range(8), np.ravel(lit))] = 255
    np.savez(data := tmp_path / "bars.npz", x_train=images, y_train=labels)
    recipe = Recipe(name="net", layers=[{"type": "dense", "units": 32}])
    trained = train(recipe, str(data), out=tmp_path / "net")
    assert open_workshop(trained.subject, Limits()).mirrors == flipped
