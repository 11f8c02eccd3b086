import base64
import io
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgeclf.data.dataset import Dataset, Split
from edgeclf.report.charts import Axis
from edgeclf.report.pictures import Pictures
from edgeclf.report.predictions import predict


def pictures_of(images, white=255):
    test = Split(images, np.arange(len(images)) % 2)
    return Pictures(Dataset("made up", ("a", "b"), test, test, test, white))


@given(st.integers(2, 40), st.integers(1, 600), st.integers(0, 99))
def test_the_kept_classes_hold_each_answer_and_the_order_favours_mistakes(classes, count, seed):
    rng = np.random.default_rng(seed)
    scores, labels = (
        rng.integers(3, size=(2, count, classes)) / 4,
        rng.integers(classes, size=count),
    )
    scores[:, np.arange(count), labels] += rng.random(count) < 0.8
    runners = [SimpleNamespace(probabilities=each.__getitem__) for each in scores]
    found = predict(runners, Split(np.arange(count), labels))
    assert np.array_equal(found.predicted, scores.argmax(2))
    assert (found.classes == labels[:, None]).any(axis=1).all()
    order, wrong = found.by_interest(), (scores.argmax(2) != labels).any(axis=0)
    assert sorted(order) == list(range(count))
    assert wrong[order[: 41 + wrong.sum() * 4 // 3]].sum() == wrong.sum()


def test_the_projection_is_the_pca():
    rng = np.random.default_rng(0)
    rows = 128 + rng.normal(size=(300, 36)) * np.r_[30, 20, np.full(34, 8)]
    images = rows.clip(0, 255).astype(np.uint8).reshape(-1, 6, 6, 1)
    found = pictures_of(images).projection()
    flat = images[found.ids].reshape(-1, 36)
    left, lengths, _ = np.linalg.svd(flat - flat.mean(0), full_matrices=False)
    assert np.abs(found.points) == pytest.approx(np.abs(left * lengths)[:, :2], abs=0.05)
    assert found.shares == pytest.approx(lengths[:2] ** 2 / (lengths**2).sum(), rel=1e-3)


def test_one_blank_image_has_a_projection():
    assert pictures_of(np.zeros((1, 1, 1, 1), np.uint8)).projection().points.tolist() == [[0, 0]]


def test_any_range_is_drawn_from_black_to_white():
    digits = np.array([0, 8, 16], np.uint8).reshape(1, 1, 3, 1)
    spectrogram = np.array([-80, -80, -50, -30, 0, 0], np.float32).reshape(1, 1, 3, 2)
    for pictures in (pictures_of(digits, white=16), pictures_of(spectrogram)):
        assert pictures.pixels(np.arange(1)).ravel().tolist() == [0, 128, 255]
    assert pictures_of(digits, white=16).patch(0).texts(0, 2) == ["16"]


def test_photos_become_thumbnails_in_order():
    photos = np.arange(70, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.full(
        (160, 320, 3), 3, np.uint8
    )
    sheets = pictures_of(photos).sheets(np.arange(70)[::-1])
    assert (sheets.height, sheets.width, sheets.each, sheets.count) == (64, 128, 64, 70)
    last = np.asarray(Image.open(io.BytesIO(base64.b64decode(sheets.urls[1].partition(",")[2]))))
    assert last[32::64, 0, 0].tolist() == pytest.approx([15, 12, 9, 6, 3, 0], abs=1)


@given(st.lists(st.floats(0, 1e6, width=32), min_size=1), st.booleans())
def test_an_axis_holds_its_values_and_a_few_ticks(values, log):
    axis = Axis.around("", values, log=log)
    assert 2 <= len(axis.ticks) <= 8
    assert all(-1e-9 <= axis.share(value) <= 1 + 1e-9 for value in (*values, *axis.ticks))
