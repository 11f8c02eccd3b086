"""Search for the cheapest pruned network that will hold the gate."""

import math
from dataclasses import dataclass, field

from edgeclf.compress.cut import cut
from edgeclf.compress.int8 import Quantizer
from edgeclf.compress.margin import ACCEPTED_RISK, risk
from edgeclf.compress.price import price
from edgeclf.contract import InputContract
from edgeclf.data.dataset import Dataset
from edgeclf.graph.channels import MIXERS, find_channels
from edgeclf.graph.cost import macs
from edgeclf.graph.ends import as_logits
from edgeclf.graph.model import Graph
from edgeclf.graph.read import read_graph
from edgeclf.graph.simplify import simplify, stride_pools
from edgeclf.graph.write import write_graph
from edgeclf.progress import progress, say
from edgeclf.recipe import Augment
from edgeclf.records import PruningStep
from edgeclf.runtimes.runner import open_runner
from edgeclf.training.distil import BATCH, distil, prepare_lesson
from edgeclf.training.network import Network
from edgeclf.training.sensitivity import measure_sensitivity
from edgeclf.verify.drift import Labels, compare
from edgeclf.verify.gate import Limits

EPOCHS = 10
_FIRST_SHARE, _LEAP = 1 / 8, 2.0
_TRIALS, _CLOSE_ENOUGH = 5, 1.15
_ONE_CUT, _HEALING_STEPS = 0.7, 60
_RATE = 0.025


@dataclass(frozen=True)
class Pruning:
    """`epochs` is for each network tried. `sparsity` is the share of weights to set to zero.

    With `strided`, a convolution and the 2×2 pool after it become one strided convolution.
    """

    epochs: int = EPOCHS
    sparsity: float = 0.0
    strided: bool = False
    augment: Augment = field(default_factory=Augment)


def prune_model(
    baseline: bytes,
    dataset: Dataset,
    contract: InputContract,
    settings: Pruning,
    limits: Limits,
    seed: int,
) -> tuple[bytes | None, tuple[PruningStep, ...]]:
    """The pruned float model, which gives logits, or None if nothing can go; and what was tried.

    Only the size of the test split is used.
    """
    teacher = read_graph(as_logits(baseline))
    if teacher.unsupported:
        say(f"Pruning cannot slice or retrain {', '.join(teacher.unsupported)}.")
        return None, ()
    if not len(dataset.val):
        say("There are no validation images to judge a pruned network by.")
        return None, ()
    search = _Search(teacher, dataset, contract, settings, limits, seed)
    best = search.run()
    steps = tuple(
        step.model_copy(update={"chosen": graph is best}) for graph, step in search.steps.items()
    )
    return None if best is teacher else write_graph(best), steps


class _Search:
    def __init__(
        self,
        teacher: Graph,
        dataset: Dataset,
        contract: InputContract,
        settings: Pruning,
        limits: Limits,
        seed: int,
    ) -> None:
        self.teacher, self.dataset, self.contract = teacher, dataset, contract
        self.settings, self.limits, self.seed = settings, limits, seed
        self.quantizer = Quantizer(dataset, contract, seed)
        self.lesson = prepare_lesson(teacher, dataset.train, contract, settings.augment, seed)
        self.answers = self.predict(write_graph(teacher))
        self.steps: dict[Graph, PruningStep] = {}
        self.judge(teacher)

    def run(self) -> Graph:
        """Leap down until a network fails, or up until one holds; then halve the gap."""
        best = self.teacher
        # Retraining makes up for shifts folded into padded convolutions.
        whole = simplify(best, border_error=math.inf)
        start = stride_pools(whole) if self.settings.strided else whole
        for index, reason in find_channels(start).pinned.items():
            if reason != "OUTPUT":
                say(f"Layer {index} stays whole: its channels are tied to {reason}.")
        failed, target = 0.0, price(best) * _FIRST_SHARE
        for trial in range(1, _TRIALS + 1):
            if best is not self.teacher:
                start = best
            elif target > price(start):
                start = whole
            narrowed = self.narrow(start, target)
            cheaper = price(narrowed) < price(best)
            if not cheaper and not (self.settings.sparsity and best is self.teacher):
                break
            student = self.retrain(narrowed, f"Pruning, trial {trial} of at most {_TRIALS}")
            if self.judge(student):
                best = student
            else:
                failed = max(target, price(student))
            if price(best) <= failed * _CLOSE_ENOUGH:
                break
            target = math.sqrt(failed * price(best)) if failed else price(best) / _LEAP
            if trial == _TRIALS - 2 and best is self.teacher and self.settings.sparsity:
                target = price(best)
        return best

    def narrow(self, graph: Graph, target: float) -> Graph:
        """Cut in stages with a little training between, so that each ranking is a fresh one."""
        while price(graph) > target:
            channels = find_channels(graph)
            measured = measure_sensitivity(graph, channels, self.lesson, self.seed)
            smaller = cut(graph, channels, measured, max(target, price(graph) * _ONE_CUT))
            if price(smaller) >= price(graph):
                break
            graph = distil(Network(smaller), self.lesson, _HEALING_STEPS, _RATE, self.seed)
        return graph

    def retrain(self, graph: Graph, title: str) -> Graph:
        steps = self.settings.epochs * math.ceil(len(self.lesson.images) / BATCH)
        if self.settings.sparsity:
            from edgeclf.training.constrained import Sparsifying

            network: Network = Sparsifying(graph, self.settings.sparsity, steps)
        else:
            network = Network(graph)
        with progress(title, steps) as advance:
            return distil(network, self.lesson, steps, _RATE, self.seed + len(self.steps), advance)

    def predict(self, model: bytes) -> Labels:
        return open_runner(model, self.contract).outputs(self.dataset.val.images).argmax(axis=1)

    def judge(self, graph: Graph) -> bool:
        """Judge the network as it would be exported, in int8."""
        model, labels = write_graph(graph), self.dataset.val.labels
        int8 = self.quantizer.post_training(model).tflite
        drift = compare(labels, self.answers, self.predict(int8), len(self.dataset.classes))
        chance = risk(drift, self.limits, len(self.dataset.test))
        step = self.steps[graph] = PruningStep(
            widths=tuple(layer.shape[-1] for layer in graph.layers if layer.op in MIXERS),
            int8_bytes=len(int8),
            macs=macs(graph),
            val_accuracy=float((self.predict(model) == labels).mean()),
            holds=graph is self.teacher or chance <= ACCEPTED_RISK,
        )
        outcome = "holds" if step.holds else f"{min(chance, 0.99):.0%} risk of failing the gate"
        say(
            f"  {step.int8_bytes:>9,} bytes, validation {step.val_accuracy:.2%}: "
            + ("the baseline" if graph is self.teacher else outcome)
        )
        return step.holds
