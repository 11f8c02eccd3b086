from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from edgeclf.verify.drift import (
    Loss,
    compare,
    confusion,
    near_chance,
    precision,
    recall,
    reordering,
)
from edgeclf.verify.gate import Answers, format_agreement


def answers_with_errors(labels, share, rng, classes):
    return np.where(rng.random(len(labels)) < share, rng.integers(0, classes, len(labels)), labels)


@given(st.integers(0, 10**6), st.integers(2, 7))
def test_statistics_match_direct_counts(seed, classes):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, classes, 60)
    before, after = (answers_with_errors(labels, 0.4, rng, classes) for _ in range(2))
    drift, every = compare(labels, before, after, classes), {"labels": range(classes)}
    assert (drift.after == metrics.confusion_matrix(labels, after, **every)).all()
    theirs = metrics.precision_recall_fscore_support(labels, after, zero_division=np.nan, **every)
    np.testing.assert_allclose([precision(drift.after), recall(drift.after)], theirs[:2])
    assert drift.agreement == pytest.approx((before == after).mean())
    was, now = before == labels, after == labels
    assert drift.accuracy_loss == Loss((was & ~now).sum(), (now & ~was).sum(), 60)
    row, was, now = labels == 0, before == 1, after == 1
    assert drift.loss(0, 1) == Loss((row & now & ~was).sum(), (row & was & ~now).sum(), row.sum())
    assert drift.losses[1, 1] == pytest.approx(drift.loss(1, 1).points)


@given(st.integers(0, 3000), st.integers(0, 300))
def test_p_value_is_the_exact_binomial_tail(worse, better):
    n = worse + better
    exact = Fraction(sum(comb(n, k) for k in range(better + 1)), 2**n)
    assert Loss(worse, better, 10_000).p_value == pytest.approx(float(exact), rel=1e-8, abs=1e-300)


@pytest.mark.parametrize(
    ("images", "worse", "better"), [(30, 0.05, 0), (100, 0.02, 0.01), (1000, 0.04, 0.03)]
)
def test_the_interval_covers_95_percent(images, worse, better):
    draws = np.random.default_rng(0).multinomial(images, [worse, better, 1 - worse - better], 2000)
    intervals = np.array([Loss(w, b, images).interval for w, b, _ in draws])
    truth = 100 * (worse - better)
    assert 0.935 < ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() < 1


def losing(count, per_class, classes=10):
    labels = np.arange(classes).repeat(per_class)
    return compare(labels, labels, np.where(np.arange(len(labels)) < count, 1, labels), classes)


def test_a_class_fails_only_past_the_limit_and_beyond_chance():
    # 2**-7 is over 5% / 10 classes and 2**-8 under; 2**-11 is the first under 5% / 90 cells.
    assert losing(7, 100).class_failures(5) == []
    assert losing(8, 100).class_failures(5) == [(0, 0)]
    assert losing(10, 100).cell_failures(5) == []
    assert losing(11, 100).cell_failures(5) == [(0, 1)]
    assert losing(50, 1000).holds(1, 5)
    assert not losing(51, 1000).holds(1, 5)


def test_a_drop_of_exactly_the_limit_passes():
    assert losing(7, 70).holds(1, 100)
    assert not losing(8, 70).holds(1, 100)


def test_an_equally_good_model_seldom_fails_the_class_checks():
    rng, failed = np.random.default_rng(0), 0
    for _ in range(300):
        labels = rng.integers(0, 10, 1000)
        before, after = (answers_with_errors(labels, 0.1, rng, 10) for _ in range(2))
        failed += not compare(labels, before, after, 10).holds(100, 5)
    assert failed / 300 < 0.05


@pytest.mark.parametrize(
    ("differing", "images", "passed"),
    [(3, 20, True), (4, 20, False), (20, 1000, True), (21, 1000, False)],
)
def test_formats_may_differ_on_two_percent_or_three_images(differing, images, passed):
    other = Answers("b", (np.arange(images) < differing).astype(int), 0)
    assert format_agreement(Answers("a", np.zeros(images, int), 0), other).passed == passed


@given(st.permutations(range(6)))
def test_any_reordering_is_found(order):
    rng, labels = np.random.default_rng(0), np.arange(600) % 6
    matrix = confusion(labels, np.array(order)[answers_with_errors(labels, 0.3, rng, 6)], 6)
    assert reordering(matrix) == {i: j for i, j in enumerate(order) if i != j}


def test_a_random_model_is_near_chance_and_no_reordering():
    rng = np.random.default_rng(0)
    for classes in (2, 3, 10, 100):
        matrix = confusion(*rng.integers(0, classes, (2, 2000)), classes)
        assert near_chance(matrix)
        assert not reordering(matrix)


def test_answers_piled_into_a_few_classes_are_no_reordering():
    labels = np.arange(1000) % 10
    assert not reordering(confusion(labels, np.array([1, 2, 2, 2, 1, 2, 2, 1, 2, 2])[labels], 10))


def test_always_answering_the_common_class_is_near_chance():
    assert near_chance(np.array([[950, 0], [50, 0]]))
    assert not near_chance(np.array([[900, 50], [20, 30]]))
    assert not near_chance(np.array([[95, 5], [0, 0]]))
