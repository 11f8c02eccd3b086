"""Where each tensor and working space lies in the arena."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from edgeclf.firmware.steps import Step

_ALIGNMENT = 4
_LAYOUTS_KEPT = 64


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
    return _place(buffers)


def _place(buffers: list[Buffer]) -> Plan:
    """The smallest arena in which `buffers`, in the order that they come alive, find room."""
    sizes = range(0, sum(_aligned(buffer.size) for buffer in buffers) + 1, _ALIGNMENT)
    size = sizes[bisect_left(sizes, True, hi=len(sizes) - 1, key=lambda n: bool(_fit(buffers, n)))]
    return Plan({b.key: at for b, at in zip(buffers, _fit(buffers, size), strict=True)}, size)


def _fit(buffers: list[Buffer], arena: int) -> tuple[int, ...]:
    """An offset for each buffer, or none.

    Each is tried beside every earlier one, and at both ends with or without room for a later one.
    Layouts that agree on the buffers still alive have the same future, so one of them is kept.
    """
    layouts: list[tuple[int, ...]] = [()]
    for count, new in enumerate(buffers):
        alive = [i for i in range(count) if buffers[i].last >= new.first]
        gaps = [(_clearance(new, buffers[i]), _clearance(buffers[i], new)) for i in alive]
        distinct = {tuple(layout[i] for i in alive): layout for layout in layouts}
        top, layouts = arena - _aligned(new.size), []
        later = (b for b in buffers[count + 1 :] if b.first <= new.last)
        rooms = {0, *(_clearance(b, new) for b in later)}
        ends = rooms | {top - room for room in rooms}
        for starts, layout in islice(distinct.items(), _LAYOUTS_KEPT):
            taken = [
                (at - below, at + above) for at, (below, above) in zip(starts, gaps, strict=True)
            ]
            layouts += [
                (*layout, at)
                for at in sorted(ends.union(*taken))
                if 0 <= at <= top and not any(low < at < high for low, high in taken)
            ]
    return layouts[0] if layouts else ()


def _clearance(lower: Buffer, upper: Buffer) -> int:
    """The least distance between the starts of two buffers that are alive at once."""
    return _aligned(min(lower.size, max(lower.leads.get(upper.key, lower.size), 0)))


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
