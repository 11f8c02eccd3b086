"""Where each tensor and working space lies in the arena."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from edgeclf.firmware.steps import Step

_ALIGNMENT = 4


@dataclass(frozen=True, eq=False)
class Buffer:
    """Alive from step `first` to step `last`.

    It may overlap each buffer in `leads`, if it starts at least that many bytes before it.
    """

    key: Hashable
    size: int
    first: int
    last: int
    leads: dict[Hashable, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """`offsets` are keyed by tensor, or by a step's output and the name of its working space."""

    offsets: dict[Hashable, int]
    bytes: int


def plan_arena(input_bytes: int, steps: Sequence[Step]) -> Plan:
    """The input has a place too, so that a caller needs no buffer of its own for the image."""
    last_read = {tensor: time for time, step in enumerate(steps) for tensor in step.inputs}
    buffers = [Buffer(0, input_bytes, 0, last_read.get(0, 0))]
    for time, step in enumerate(steps):
        dying = (tensor for tensor in step.inputs if last_read[tensor] == time)
        leads: dict[Hashable, int] = {tensor: step.lead(tensor) for tensor in dying}
        last = last_read.get(step.output, len(steps))
        buffers.append(Buffer(step.output, step.output_bytes, time, last, leads))
        buffers += [Buffer((step.output, k), size, time, time) for k, size in step.scratch.items()]
    return place(buffers)


def place(buffers: list[Buffer]) -> Plan:
    """The best of a few greedy orders, of which none wins on every network."""
    tensors_first = sorted(buffers, key=lambda b: b.first == b.last)
    orders = (
        sorted(buffers, key=lambda b: -b.size),
        tensors_first,
        sorted(buffers[::-1], key=lambda b: b.first == b.last),
    )
    return min(map(_place_in_order, orders), key=lambda plan: plan.bytes)


def _place_in_order(buffers: list[Buffer]) -> Plan:
    """Each buffer takes the free offset that widens the arena least, on either side."""
    placed: dict[Buffer, int] = {}
    low = high = 0
    for new in buffers:
        size = _aligned(new.size)
        taken = [
            (at - _clearance(new, old), at + _clearance(old, new))
            for old, at in placed.items()
            if old.first <= new.last and new.first <= old.last
        ]
        edges = {low, high - size, *(edge for span in taken for edge in span)}
        free = [at for at in edges if not any(start < at < stop for start, stop in taken)]
        at = min(free, key=lambda at: (max(high, at + size) - min(low, at), -at))
        placed[new], low, high = at, min(low, at), max(high, at + size)
    return Plan({buffer.key: at - low for buffer, at in placed.items()}, high - low)


def _clearance(lower: Buffer, upper: Buffer) -> int:
    """The least distance between the starts of two buffers that are alive at once."""
    return _aligned(min(lower.size, max(lower.leads.get(upper.key, lower.size), 0)))


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
