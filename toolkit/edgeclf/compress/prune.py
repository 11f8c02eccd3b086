"""Find the cheapest pruned network that will hold the gate."""

import math
from dataclasses import dataclass, replace

from edgeclf.compress.price import price
from edgeclf.compress.students import widest_within
from edgeclf.compress.workshop import Workshop
from edgeclf.graph.channels import find_channels
from edgeclf.graph.model import CONV, Graph
from edgeclf.graph.simplify import stride_pools
from edgeclf.progress import progress, say
from edgeclf.recipe import Student
from edgeclf.training.batches import Length
from edgeclf.training.distil import distil
from edgeclf.training.lesson import BATCH
from edgeclf.training.network import Network

_EPOCHS, _DEEP = 10, 5
_STUDENT_LENGTH, _CHEAPER = 3, 0.7
_FIRST_SHARE, _TRIALS = 1 / 8, 5


@dataclass(frozen=True)
class Pruning:
    """`epochs` is for each network tried. `sparsity` is the share of weights to set to zero.

    With `reshape`, pools become strides, and a new student competes with the pruned network.
    """

    epochs: int | None = None
    sparsity: float = 0.0
    reshape: bool = False


def prune_graph(workshop: Workshop, settings: Pruning) -> Graph:
    """The best network found, which is the teacher itself if nothing can go."""
    teacher, whole = workshop.teacher, workshop.whole
    strided = stride_pools(whole) if settings.reshape else whole
    for index, reason in find_channels(whole).pinned.items():
        if reason != "OUTPUT":
            say(f"Layer {index} stays whole: its channels are tied to {reason}.")
    convolutions = sum(layer.op == CONV for layer in teacher.layers)
    # A deep network takes longer to recover, and has the weights to learn its images by heart.
    deep, lesson = convolutions >= _DEEP, workshop.lesson
    epoch = math.ceil(len(lesson.data) / BATCH)
    length = Length((settings.epochs or _EPOCHS * (1 + deep)) * epoch)
    if deep and not lesson.augment.flip:
        augment = lesson.augment.model_copy(update={"flip": workshop.mirrors})
        lesson = replace(lesson, augment=augment)

    def attempt(best: Graph, target: float, trial: int) -> Graph | None:
        start = best if best is not teacher else strided if target <= price(strided) else whole
        zeros_only = settings.sparsity and best is teacher
        graph = start if zeros_only and trial == _TRIALS else workshop.narrow(start, target)
        if price(graph) >= price(best) and not zeros_only:
            return None
        network = _network(graph, settings.sparsity, length.steps)
        with progress(f"Pruning, trial {trial} of at most {_TRIALS}", 1) as advance:
            distil(network, lesson, length, workshop.seed + trial, advance)
        return workshop.judge(network.to_graph())

    best = workshop.descend(attempt, price(teacher) * _FIRST_SHARE, _TRIALS)
    if settings.reshape and convolutions and not settings.sparsity:
        steps = _STUDENT_LENGTH * (settings.epochs or _EPOCHS) * epoch
        return _against_a_student(workshop, best, steps)
    return best


def train_student(workshop: Workshop, student: Student) -> Graph:
    tutor = workshop.train(student.tutor, "Training a tutor")[0] if student.tutor else None
    graph, _ = workshop.train(student, "Training a new student", tutor=tutor)
    return workshop.judge(graph, student.family)


def _network(graph: Graph, sparsity: float, steps: int) -> Network:
    if not sparsity:
        return Network(graph)
    from edgeclf.training.constrained import Sparsifying

    return Sparsifying(graph, sparsity, steps)


def _against_a_student(workshop: Workshop, pruned: Graph, steps: int) -> Graph:
    """A new network of the same price wins if it holds and is more accurate.

    One that is surely ahead of the baseline has room to spare, so a cheaper one is tried too.
    """
    stages = max(2, math.ceil(math.log2(max(workshop.contract.shape[:2]) / 8)) + 1)
    widths = tuple(16 + 8 * max(0, stage - 1) for stage in range(stages))
    shape = Student(widths=widths, teacher=0.1, steps=steps)

    def holding(most: float) -> Graph | None:
        student = widest_within(shape, lambda form: price(workshop.untrained(form)) / most)
        if student is None:
            return None
        graph = train_student(workshop, workshop.augmented(student, student.steps))
        return graph if workshop.steps[graph].holds else None

    first = holding(price(pruned))
    if not first or workshop.steps[first].val_accuracy <= workshop.steps[pruned].val_accuracy:
        return pruned
    second = holding(price(first) * _CHEAPER) if first in workshop.ahead else None
    return second if second and second in workshop.ahead else first
