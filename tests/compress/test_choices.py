import numpy as np
import pytest

from edgeclf.compress.balance import safest_offsets
from edgeclf.compress.cut import Aim, select, without_a_branch
from edgeclf.compress.margin import ACCEPTED_RISK, Risk, risk
from edgeclf.compress.price import estimate, price
from edgeclf.graph.channels import find_channels, slice_channels
from edgeclf.verify.drift import compare
from edgeclf.verify.gate import Limits
from float_graphs import Builder, run


def drift(images, worse, better, classes=10, only_class=None):
    labels = np.arange(images) % classes
    before, after = labels.copy(), labels.copy()
    lost = np.arange(worse) if only_class is None else np.flatnonzero(labels == only_class)[:worse]
    after[lost] = (labels[lost] + 1) % classes
    gained = np.flatnonzero(after == labels)[::-1][:better]
    before[gained] = (labels[gained] + 1) % classes
    return compare(labels, before, after, classes)


def test_the_margin_grows_as_validation_images_get_scarce():
    risks = [risk(drift(n, n // 50, n // 50), Limits(), 10_000).total for n in (10_000, 1000, 100)]
    assert risks == sorted(risks)
    assert risks[0] < ACCEPTED_RISK < risks[1]


def test_with_a_handful_of_images_even_full_agreement_is_too_risky():
    assert risk(drift(30, 0, 0), Limits(), 30).total > ACCEPTED_RISK


def test_a_loss_at_the_limit_fails_half_the_time():
    assert risk(drift(10_000, 200, 100), Limits(), 10_000).total == pytest.approx(0.5, abs=0.01)


def test_a_loss_in_one_class_is_a_risk_though_accuracy_holds():
    lopsided = drift(10_000, 90, 100, only_class=6)
    assert lopsided.accuracy_loss.points < 0
    assert risk(lopsided, Limits(), 10_000).total > 0.9


def test_only_a_surely_accurate_network_may_take_more_class_risk():
    cells = np.full((10, 10), 0.001)
    assert Risk(0.0, cells).is_acceptable
    assert not Risk(0.01, cells).is_acceptable
    assert not Risk(0.0, 2 * cells).is_acceptable


def test_a_cut_takes_the_weakest_channels_and_reaches_its_price():
    net = Builder((8, 8, 1))
    net.conv(32), net.conv(32), net.dense(3)
    channels = find_channels(net.graph)
    first, second = (group.channels for group in channels.groups)
    scores = np.full(channels.count, 100.0)
    scores[second[::2]] = 0.01
    target = price(net.graph) * 0.7
    keep = select(net.graph, channels, scores, Aim(target, estimate(net.graph)))
    assert keep[first].all() and keep[second[1::2]].all()
    assert price(slice_channels(net.graph, channels, keep)) <= target


def test_offsets_win_back_a_class_that_the_teacher_favours():
    random = np.random.default_rng(0)
    labels = random.integers(4, size=8000)
    student = np.eye(4)[labels] * 2 + random.normal(0, 1, (8000, 4))
    teacher = (student + random.normal(0, 0.5, (8000, 4)) + np.array([1, 0, 0, 0])).argmax(axis=1)

    def assess(logits):
        return risk(compare(labels, teacher, logits.argmax(axis=1), 4), Limits(), 8000)

    offsets = safest_offsets(student, assess)
    assert assess(student + offsets).total < ACCEPTED_RISK < assess(student).total
    assert offsets.argmax() == 0
    assert not safest_offsets(student + offsets * 1.2, assess).any()


@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6"])
def test_dropping_a_residual_branch_equals_zeroing_it(activation):
    net = Builder((6, 6, 1))
    shortcut, _, last = net.conv(8), net.conv(5), net.conv(8, activation="NONE")
    net.add("ADD", inputs=(last, shortcut), activation=activation)
    net.dense(3)
    (shorter,) = without_a_branch(net.graph)
    silent = net.layers[last].with_weights(net.layers[last].kernel * 0, np.zeros(8))
    assert len(shorter.layers) <= len(net.layers) - 2
    np.testing.assert_allclose(run(shorter), run(net.graph.replacing({last: silent})), atol=1e-6)
