"""Who teaches a search's winner, and on what images: at best a larger network, its tutor."""

import math

from edgeclf.compress.space import SMALL_IMAGE, Shape, halvings
from edgeclf.compress.students import widest_within
from edgeclf.compress.study import Result
from edgeclf.compress.workshop import Workshop
from edgeclf.graph.cost import macs, parameters
from edgeclf.graph.model import Graph
from edgeclf.progress import say
from edgeclf.recipe import Student
from edgeclf.training.batches import Length
from edgeclf.training.lesson import BATCH

_TIMES_THE_MACS = 5
_FEWEST_EPOCHS, _FEWEST_STEPS, _FEWEST_SECONDS = 10, 3000, 60
_PACING_SHARE = 0.02
_SHARE, _SHARE_WITH_WARPS = 0.5, 0.7
_BY_HEART, _FEWEST_PIXELS_TO_WARP, _MOST_WARP = 10, 16, 0.25
_SCARCE, _BASELINE_SHARE, _MOST_UNTUTORED_WARP = 2, 0.1, 0.15

Trained = tuple[Graph, Student]


def train_tutor(workshop: Workshop, trial: Result, seconds: float) -> Trained | None:
    """None unless there is time to train it well, and it then beats the trial."""
    if seconds <= _FEWEST_SECONDS:
        return None
    narrowest = _narrowest(workshop.contract.shape)
    least, ours = (macs(workshop.untrained(each)) for each in (narrowest, trial.student))
    wanted = max(least, _TIMES_THE_MACS * ours)
    tutor = widest_within(narrowest, lambda form: macs(workshop.untrained(form)) / wanted, 16)
    pacing = Length(seconds=max(1, seconds * _PACING_SHARE))
    _, tutor = workshop.train(tutor or narrowest, "Timing a tutor", pacing)
    steps = tutor.steps * seconds / pacing.seconds
    if steps < max(_FEWEST_EPOCHS * len(workshop.dataset.train) / BATCH, _FEWEST_STEPS):
        return None
    tutor = workshop.augmented(tutor, steps)
    if _few_images_are_hard(workshop, trial):
        tutor = _warping(workshop, tutor, steps)
    graph, tutor = workshop.train(tutor, "Training a tutor", Length(seconds=seconds))
    accuracy, loss = workshop.scores(graph)
    say(f"  tutor, validation {accuracy:.2%}")
    return (graph, tutor) if loss < trial.loss else None


def tutored(workshop: Workshop, student: Student, steps: float, tutor: Student) -> Student:
    """The student sees warps if its tutor did, or else blends. Either takes erasing's place."""
    augment = student.augment.model_copy(update={"erase": 0})
    share = _SHARE_WITH_WARPS if tutor.augment.warp else _SHARE
    student = student.model_copy(update={"teacher": share, "tutor": tutor, "augment": augment})
    return _warping(workshop, student, steps) if tutor.augment.warp else student


def untutored(workshop: Workshop, student: Student, steps: float, trial: Result) -> Student:
    """On scarce data the baseline teaches a little, for its blends, and warps are mild."""
    if len(workshop.lesson.data) < _SCARCE * len(workshop.dataset.train):
        return student
    student = student.model_copy(update={"teacher": max(student.teacher, _BASELINE_SHARE)})
    if student.augment.shift and _few_images_are_hard(workshop, trial):
        return _warping(workshop, student, steps, _MOST_UNTUTORED_WARP)
    return student


def _few_images_are_hard(workshop: Workshop, trial: Result) -> bool:
    """If so, a long training learns those by heart, and needs new ones that look real."""
    hard = len(workshop.dataset.train) * (1 - trial.candidate.val_accuracy)
    large_enough = min(workshop.contract.shape[:2]) > _FEWEST_PIXELS_TO_WARP
    return large_enough and parameters(workshop.untrained(trial.student)) > _BY_HEART * hard


def _warping(
    workshop: Workshop, network: Student, steps: float, most: float = _MOST_WARP
) -> Student:
    epochs = steps * BATCH / len(workshop.dataset.train)
    warp = round(min(most, 0.024 * math.sqrt(epochs)), 2)
    return network.model_copy(update={"augment": network.augment.model_copy(update={"warp": warp})})


def _narrowest(shape: Shape) -> Student:
    """The narrowest network that is worth learning from."""
    stride = 1 if max(shape[:2]) <= SMALL_IMAGE else 2
    stages = halvings(shape) + 2 - stride
    return Student(
        family="residual",
        widths=tuple(16 * min(2**stage, 8) for stage in range(stages + 1)),
        depth=2,
        kernel=3,
        stride=stride,
        until=4,
        padding="same",
        pool=True,
        teacher=0,
    )
