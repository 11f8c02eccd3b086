import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeclf.graph.channels import MIXERS, consumed, find_channels, slice_channels
from edgeclf.graph.cost import macs, parameters
from float_graphs import Builder, random_graph, run


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_removing_channels_equals_zeroing_them_where_they_are_consumed(seed):
    graph, random = random_graph(seed), np.random.default_rng(seed)
    channels = find_channels(graph)
    keep = np.ones(channels.count, bool)
    for group in channels.groups:
        keep[random.permutation(group.channels)[: len(group.channels) // 2]] = False
    zeroed = graph.replacing(
        {
            i: layer.with_weights(layer.kernel * keep[consumed(graph, channels, i)])
            for i, layer in enumerate(graph.layers)
            if layer.op in MIXERS
        }
    )
    sliced = slice_channels(graph, channels, keep)
    assert parameters(sliced) < parameters(graph)
    np.testing.assert_allclose(run(sliced), run(zeroed), atol=1e-4)


def test_a_residual_add_ties_its_two_producers():
    net = Builder((4, 4, 1))
    first, inner, second = net.conv(8), net.conv(5), net.conv(8)
    net.add("ADD", inputs=(first, second))
    net.dense(2)
    groups = find_channels(net.graph).groups
    assert {g.producers: len(g.channels) for g in groups} == {(first, second): 8, (inner,): 5}


def test_what_cannot_be_sliced_is_left_whole_with_its_reason():
    net = Builder((4, 4, 1))
    scrambled = net.conv(8)
    net.add("RESHAPE", (4, 8, 4))
    free, last = net.conv(6), net.dense(2)
    channels = find_channels(net.graph)
    assert channels.pinned == {scrambled: "RESHAPE", last: "OUTPUT"}
    assert [group.producers for group in channels.groups] == [(free,)]


def test_cost_counts_each_weight_once_for_each_position():
    net = Builder((6, 6, 2))
    net.conv(4, padding="VALID")
    net.dense(3)
    assert macs(net.graph) == 4 * 4 * (4 * 3 * 3 * 2) + 64 * 3
    assert parameters(net.graph) == 72 + 4 + 192 + 3
