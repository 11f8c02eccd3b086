"""What pruning and search both do to a network: narrow it, train it, and judge it."""

import math
from collections.abc import Callable
from functools import cached_property

from edgeclf.compress.balance import balanced
from edgeclf.compress.cut import Aim, cut
from edgeclf.compress.int8 import Quantizer
from edgeclf.compress.margin import Risk, risk
from edgeclf.compress.price import estimate, price
from edgeclf.compress.students import build_student
from edgeclf.contract import InputContract
from edgeclf.data.dataset import Dataset
from edgeclf.graph.channels import MIXERS, find_channels
from edgeclf.graph.cost import macs, parameters
from edgeclf.graph.model import Graph
from edgeclf.graph.simplify import simplify
from edgeclf.graph.write import write_graph
from edgeclf.progress import progress, say
from edgeclf.recipe import Augment, Student
from edgeclf.records import PruningStep
from edgeclf.runtimes.runner import Scores, open_runner
from edgeclf.training.batches import Length
from edgeclf.training.distil import RATE, distil
from edgeclf.training.lesson import BATCH, Tutor, prepare_lesson
from edgeclf.training.network import Network
from edgeclf.training.normalised import Normalised
from edgeclf.training.sensitivity import measure_sensitivity
from edgeclf.verify.drift import ALPHA, Drift, Loss, compare
from edgeclf.verify.gate import Limits
from edgeclf.verify.scaling import tempered_loss

_ONE_CUT, _HEALING = 0.7, Length(60)
_FRESH_RATE = 0.06
_FEWEST_EPOCHS_TO_AUGMENT, _FEWEST_EPOCHS_TO_ERASE, _ERASED = 8, 12, 0.4
_CLOSE_ENOUGH = 1.15
_MIRROR_ACCURACY, _MIRROR_CLASS_POINTS, _MIRROR_SURE_POINTS = 0.93, 20, 12


class Workshop:
    """`teacher` is the baseline, giving logits. Only the size of the test split is used.

    `steps` holds the baseline and every network judged since. Those in `ahead` are more accurate
    than the baseline, beyond chance.
    """

    def __init__(
        self,
        teacher: Graph,
        dataset: Dataset,
        contract: InputContract,
        augment: Augment,
        limits: Limits,
        seed: int,
    ) -> None:
        self.teacher, self.dataset, self.contract = teacher, dataset, contract
        self.limits, self.seed = limits, seed
        # Retraining makes up for shifts folded into padded convolutions.
        self.whole = simplify(teacher, border_error=math.inf)
        self.quantizer = Quantizer(dataset, contract, seed)
        self.lesson = prepare_lesson(teacher, dataset.train, contract, augment, seed)
        self._teacher_logits = self.logits(write_graph(teacher))
        self.answers = self._teacher_logits.argmax(axis=1)
        self.steps: dict[Graph, PruningStep] = {}
        self.ahead: set[Graph] = set()
        self._cuts: dict[tuple[Graph, float], Graph] = {}
        self.judge(teacher)

    def narrow(self, graph: Graph, target: float) -> Graph:
        """Cut in stages with a little training between, so that each ranking is a fresh one."""
        while price(graph) > target:
            key = graph, max(target, price(graph) * _ONE_CUT)
            if key not in self._cuts:
                channels = find_channels(graph)
                measured = measure_sensitivity(graph, channels, self.lesson, self.seed)
                smaller = cut(graph, channels, measured, Aim(key[1], estimate(self.teacher)))
                if price(smaller) >= price(graph):
                    break
                distil(network := Network(smaller), self.lesson, _HEALING, self.seed)
                self._cuts[key] = network.to_graph()
            graph = self._cuts[key]
        return graph

    def untrained(self, student: Student) -> Graph:
        if student.family == "pruned":
            return self.narrow(self.whole, student.share * price(self.teacher))
        classes, seed = len(self.dataset.classes), self.seed + student.seed
        return build_student(student, self.contract.shape, classes, seed)

    def teach(
        self,
        student: Student,
        length: Length,
        advance: Callable[[float, Network], object],
        tutor: Graph | None = None,
    ) -> tuple[Graph, int]:
        """The trained student, and the steps that it took."""
        graph = self.untrained(student)
        lesson = self.lesson.for_student(student, self._in_int8(tutor) if tutor else None)
        kind, rate = (Network, RATE) if student.family == "pruned" else (Normalised, _FRESH_RATE)
        network, seed = kind(graph), self.seed + student.seed
        steps = distil(network, lesson, length, seed, lambda share: advance(share, network), rate)
        return network.to_graph(), steps

    def train(
        self, student: Student, title: str, length: Length | None = None, tutor: Graph | None = None
    ) -> tuple[Graph, Student]:
        """`teach` with a progress bar. The student comes back with the steps that it took."""
        length = length or Length(student.steps)
        with progress(title, 1) as advance:
            graph, steps = self.teach(student, length, lambda share, _: advance(share), tutor)
        return graph, student.model_copy(update={"steps": max(1, steps)})

    def _in_int8(self, tutor: Graph) -> Tutor:
        """It runs on every training image, and int8 takes under half the time."""
        quantizer = Quantizer(self.dataset, self.contract, self.seed, softmax=False)
        int8 = quantizer.post_training(write_graph(tutor))
        return open_runner(int8.tflite, self.contract).outputs

    def augmented(self, student: Student, steps: float) -> Student:
        """The more weights each image has to fill, the more it is changed; in a short run, not."""
        images, side = len(self.dataset.train), min(self.contract.shape[:2])
        augment, epochs = Augment(), steps * BATCH / images
        if epochs >= _FEWEST_EPOCHS_TO_AUGMENT and student.family != "mlp":
            each = parameters(self.untrained(student)) / images
            share = min(0.125, 0.06 * math.sqrt(each), 0.02 * math.sqrt(epochs))
            augment = Augment(
                shift=round(max(share * side, side > 16)),
                flip=self.mirrors,
                erase=_ERASED * (each > 1 and epochs >= _FEWEST_EPOCHS_TO_ERASE and side > 16),
            )
        return student.model_copy(update={"augment": augment})

    def logits(self, model: bytes) -> Scores:
        """On the validation images."""
        return open_runner(model, self.contract).outputs(self.dataset.val.images)

    def scores(self, graph: Graph) -> tuple[float, float]:
        """Validation accuracy, and a loss that ranks networks with less noise than it does."""
        logits, labels = self.logits(write_graph(graph)), self.dataset.val.labels
        accuracy = (logits.argmax(axis=1) == labels).mean()
        return float(accuracy), float(tempered_loss(logits, labels).mean())

    @cached_property
    def mirrors(self) -> bool | tuple[int, ...]:
        """The classes whose mirror images the baseline knows about as well as the originals."""
        val, runner = self.dataset.val, open_runner(write_graph(self.teacher), self.contract)
        drift = self.drift(runner.outputs(val.images[:, :, ::-1]))
        classes = range(len(self.dataset.classes))
        before, after = drift.accuracies
        if after >= _MIRROR_ACCURACY * before and not drift.class_failures(_MIRROR_CLASS_POINTS):
            return True
        # Some mirror images are of another class, or of none, so each class must show its own.
        known = tuple(i for i in classes if drift.loss(i, i).interval[1] < _MIRROR_SURE_POINTS)
        # If most are not, the images have a hand, as writing does, and mirroring only misleads.
        return known if 2 * len(known) >= len(classes) else False

    def drift(self, scores: Scores) -> Drift:
        return compare(self.dataset.val.labels, self.answers, scores.argmax(1), scores.shape[1])

    def risk(self, scores: Scores) -> Risk:
        return risk(self.drift(scores), self.limits, len(self.dataset.test))

    def judge(self, graph: Graph, family: str = "pruned") -> Graph:
        """Balance a trained network, and enter it in `steps` as it would be exported, in int8."""
        logits, labels = self._teacher_logits, self.dataset.val.labels
        if graph is not self.teacher:
            graph, logits = balanced(graph, self.logits(write_graph(graph)), self.risk)
        int8 = self.quantizer.post_training(write_graph(graph)).tflite
        chance = self.risk(scores := self.logits(int8))
        loss = self.drift(scores).accuracy_loss
        if Loss(loss.better, loss.worse, loss.images).p_value < ALPHA:
            self.ahead.add(graph)
        step = self.steps[graph] = PruningStep(
            family="baseline" if graph is self.teacher else family,
            widths=tuple(layer.shape[-1] for layer in graph.layers if layer.op in MIXERS),
            int8_bytes=len(int8),
            macs=macs(graph),
            val_accuracy=float((logits.argmax(axis=1) == labels).mean()),
            holds=graph is self.teacher or chance.is_acceptable,
        )
        outcome = ": holds" if step.holds else f": {min(chance.total, 0.99):.0%} risk at the gate"
        say(
            f"  {step.family:9} {step.int8_bytes:>9,} bytes, validation {step.val_accuracy:.2%}"
            + outcome * (graph is not self.teacher)
        )
        return graph

    def outcome(self, best: Graph) -> tuple[bytes | None, tuple[PruningStep, ...]]:
        """The chosen float model, or None if that is the baseline; and all that was tried."""
        steps = (s.model_copy(update={"chosen": graph is best}) for graph, s in self.steps.items())
        return None if best is self.teacher else write_graph(best), tuple(steps)

    def descend(
        self, attempt: Callable[[Graph, float, int], Graph | None], first: float, trials: int
    ) -> Graph:
        """The cheapest network that holds: halve the price until one fails, then halve the gap.

        `attempt` takes the best so far, a price to aim at, and the number of the trial. It trains
        and judges a network, or gives None if it can make no cheaper one.
        """
        best, failed, target = self.teacher, 0.0, first
        for trial in range(1, trials + 1):
            if (student := attempt(best, target, trial)) is None:
                break
            if self.steps[student].holds:
                best = student
            else:
                failed = max(target, price(student))
            if price(best) <= failed * _CLOSE_ENOUGH:
                break
            target = math.sqrt(failed * price(best)) if failed else price(best) / 2
        return best
