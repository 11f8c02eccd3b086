"""A larger network that is trained only to teach a student."""

from edgeclf.compress.space import SMALL_IMAGE, Shape, halvings
from edgeclf.compress.students import widest_within
from edgeclf.compress.workshop import Workshop
from edgeclf.graph.cost import macs
from edgeclf.graph.model import Graph
from edgeclf.progress import say
from edgeclf.recipe import Student
from edgeclf.training.batches import Length
from edgeclf.training.lesson import BATCH

_TIMES_THE_MACS = 5
_FEWEST_EPOCHS, _FEWEST_STEPS, _FEWEST_SECONDS = 10, 3000, 60
_PACING_SHARE = 0.02

Trained = tuple[Graph, Student]


def train_tutor(
    workshop: Workshop, student: Student, loss_to_beat: float, seconds: float
) -> Trained | None:
    """None unless there is time to train it well, and it then beats the student's loss."""
    if seconds <= _FEWEST_SECONDS:
        return None
    narrowest = _narrowest(workshop.contract.shape)
    least, ours = (macs(workshop.untrained(each)) for each in (narrowest, student))
    wanted = max(least, _TIMES_THE_MACS * ours)
    tutor = widest_within(narrowest, lambda form: macs(workshop.untrained(form)) / wanted, 16)
    pacing = Length(seconds=max(1, seconds * _PACING_SHARE))
    _, tutor = workshop.train(tutor or narrowest, "Timing a tutor", pacing)
    steps = tutor.steps * seconds / pacing.seconds
    if steps < max(_FEWEST_EPOCHS * len(workshop.dataset.train) / BATCH, _FEWEST_STEPS):
        return None
    tutor = workshop.augmented(tutor, steps)
    graph, tutor = workshop.train(tutor, "Training a tutor", Length(seconds=seconds))
    accuracy, loss = workshop.scores(graph)
    say(f"  tutor, validation {accuracy:.2%}")
    return (graph, tutor) if loss < loss_to_beat else None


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
