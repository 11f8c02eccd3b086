"""Try students briefly, then train the best for the time that is left."""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
import optuna

from edgeclf.compress.budget import Budget, Cost
from edgeclf.compress.price import price
from edgeclf.compress.space import first_guesses, suggest
from edgeclf.compress.students import widest_within
from edgeclf.compress.study import Result, add_finalist, attributes, results
from edgeclf.compress.tutor import Trained, train_tutor, tutored, untutored
from edgeclf.compress.workshop import Workshop
from edgeclf.graph.cost import macs
from edgeclf.graph.model import Graph
from edgeclf.graph.write import write_graph
from edgeclf.progress import progress, say
from edgeclf.recipe import Student
from edgeclf.records import Candidate
from edgeclf.training.batches import Length
from edgeclf.training.network import Network

_FEWEST_TRIALS = 5
_STEPS_A_SECOND, _TRIAL_STEPS = 10, (100, 3000)
_FIRST_SHARE, _DESCENTS = 1 / 12, 4
_PRUNABLE_MACS_A_SECOND = 50_000
_TUTOR_TIME = 0.28
_RIVALS, _PLAY_OFF_TIME, _PLAY_OFF_LENGTHS = 4, 0.2, (2, 4)
_MOST_TRIALS = 400


class Search:
    """`deadline` is on `time.monotonic`'s clock."""

    def __init__(
        self, workshop: Workshop, budget: Budget, study: optuna.Study, deadline: float
    ) -> None:
        self.workshop, self.budget, self.study, self.deadline = workshop, budget, study, deadline
        self.cost = cache(self._cost)
        self.exploring = max(1, min(0.3 * self.left, 120 + 0.15 * self.left))
        if not self.left:
            say("The baseline took all the time, so the search is the shortest possible.")
        self.families = ["strided", "separable", "residual", "mlp", "pruned"]
        self.tried: set[bytes] = set()

    @property
    def left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def run(self) -> Result | None:
        """The best finalist of any worker: most accurate in a budget, else cheapest and safe."""
        self._explore()
        trials = sorted((r for r in results(self.study) if not r.model), key=lambda r: r.loss)
        if trials and self.budget.is_set:
            tutor = train_tutor(self.workshop, trials[0], self.left * _TUTOR_TIME)
            best = self._play_off(trials[:_RIVALS], tutor)
            self._finish(best, best.student, self.left, tutor)
        elif trials:
            self._descend(trials[0])
        finalists = [result for result in results(self.study) if result.model]
        if self.budget.is_set:
            return max(finalists, key=lambda r: (r.holds, r.candidate.val_accuracy), default=None)
        safe = [result for result in finalists if result.holds]
        return min(safe, key=lambda r: r.candidate.int8_bytes * r.candidate.latency, default=None)

    def _explore(self) -> None:
        """Trials that are already in the study count towards the time, so a search resumes."""
        earlier = sum(result.seconds for result in results(self.study) if not result.model)
        end = time.monotonic() + self.exploring - earlier
        for guess in first_guesses(self.workshop.contract.shape, self.families):
            self.study.enqueue_trial(guess, skip_if_exists=True)
        with progress("Trying networks", max(1, self.exploring - earlier)) as advance:
            for _ in range(_MOST_TRIALS):
                started = time.monotonic()
                if started > end and results(self.study):
                    break
                self.study.optimize(self._try, n_trials=1)
                advance(time.monotonic() - started)

    def _try(self, trial: optuna.Trial) -> float:
        started, workshop = time.monotonic(), self.workshop
        student = suggest(trial, workshop.contract.shape, self.families)
        too_slow = macs(workshop.teacher) > _PRUNABLE_MACS_A_SECOND * self.exploring
        if student.family == "pruned" and too_slow:
            raise optuna.TrialPruned
        fitted = self._fit(student, price(workshop.teacher) * _FIRST_SHARE)
        # Different proportions often come to the same network.
        if fitted is None or self.cost(fitted).tflite in self.tried:
            raise optuna.TrialPruned
        self.tried.add(self.cost(fitted).tflite)
        steps = int(np.clip(self.exploring * _STEPS_A_SECOND, *_TRIAL_STEPS))
        student, length, done = workshop.augmented(fitted, steps), self._trial_length(steps), 0.0

        def stop_if_poor(share: float, network: Network) -> None:
            nonlocal done
            done += share
            if done - share < 0.5 <= done:
                trial.report(workshop.scores(network.to_graph())[1], 0)
                if trial.should_prune():
                    raise optuna.TrialPruned

        graph, steps = workshop.teach(student, length, stop_if_poor)
        accuracy, loss = workshop.scores(graph)
        candidate = _candidate(student, self.cost(fitted), accuracy, finalist=False)
        say(f"  {candidate.title:28}{candidate.int8_bytes:9,} bytes {candidate.val_accuracy:8.2%}")
        taken = student.model_copy(update={"steps": steps})
        result = Result(taken, candidate, loss, time.monotonic() - started)
        for key, value in attributes(result).items():
            trial.set_user_attr(key, value)
        return loss

    def _trial_length(self, most_steps: int) -> Length:
        """As many steps as the first trial had time for: by the clock, quick networks would win."""
        seconds = max(1, self.exploring / _FEWEST_TRIALS)
        if earlier := results(self.study):
            return Length(max(earlier[0].student.steps, _TRIAL_STEPS[0]), seconds * 1.25)
        return Length(most_steps, seconds)

    def _descend(self, best: Result) -> None:
        def attempt(held: Graph, target: float, trial: int) -> Graph | None:
            student = self._fit(best.student, target)
            if student is None or price(self.workshop.untrained(student)) >= price(held):
                return None
            return self._finish(best, student, self.left / (_DESCENTS + 1 - trial))

        start = price(self.workshop.teacher) * _FIRST_SHARE
        held = self.workshop.descend(attempt, start, _DESCENTS)
        # If the gap closed early, a longer training may yet carry a cheaper network.
        if self.left > self.exploring / _FEWEST_TRIALS:
            attempt(held, price(held) * 0.8, _DESCENTS)

    def _play_off(self, rivals: list[Result], tutor: Trained | None) -> Result:
        """One short trial is a noisy guide, so with time to spare the best few get a longer one."""
        workshop, seconds = self.workshop, self.left * _PLAY_OFF_TIME
        times = min(seconds / sum(rival.seconds for rival in rivals), _PLAY_OFF_LENGTHS[1])
        if times < _PLAY_OFF_LENGTHS[0] or len(rivals) == 1:
            return rivals[0]

        def both_losses(rival: Result) -> float:
            steps = round(rival.student.steps * times)
            student = self._taught(rival, rival.student, steps, tutor)
            # A slow tutor must not use up the winner's time.
            length = Length(steps, 2 * seconds / len(rivals))
            graph, _ = workshop.train(student, "Trying again", length, tutor and tutor[0])
            accuracy, loss = workshop.scores(graph)
            say(f"  {rival.candidate.title:28}{'for longer':>15} {accuracy:8.2%}")
            return loss * loss * rival.loss  # The longer run counts twice.

        return min(rivals, key=both_losses)

    def _taught(
        self, trial: Result, student: Student, steps: float, tutor: Trained | None
    ) -> Student:
        """With the teacher and the augmentation that suit a training of `steps`."""
        baseline = self.workshop.steps[self.workshop.teacher].val_accuracy
        # A teacher holds back a student that is about to pass it, unless the aim is only to match.
        taught = not self.budget.is_set or baseline > trial.candidate.val_accuracy + 0.03
        changes = {"teacher": 0.2 * taught, "seed": len(self.study.trials)}
        student = self.workshop.augmented(student, steps).model_copy(update=changes)
        if tutor:
            return tutored(self.workshop, student, steps, tutor[1])
        return untutored(self.workshop, student, steps, trial)

    def _finish(
        self, trial: Result, student: Student, seconds: float, tutor: Trained | None = None
    ) -> Graph:
        workshop, started = self.workshop, time.monotonic()
        student = self._taught(trial, student, trial.student.steps * seconds / trial.seconds, tutor)
        length = Length(seconds=seconds)
        if seconds < trial.seconds:  # However late it is, train as long as the trial did.
            length = Length(max(trial.student.steps, _TRIAL_STEPS[0]))
        graph, student = workshop.train(student, "Training the best", length, tutor and tutor[0])
        step = workshop.steps[graph := workshop.judge(graph, student.family)]
        model = write_graph(graph)
        cost = Cost(workshop.quantizer.rough(model), self.budget)
        candidate = _candidate(student, cost, step.val_accuracy, finalist=True)
        loss, seconds = workshop.scores(graph)[1], time.monotonic() - started
        add_finalist(self.study, Result(student, candidate, loss, seconds, step.holds, model))
        return graph

    def _fit(self, student: Student, target: float) -> Student | None:
        """As wide as the budget allows or, with none, as a price of `target` does."""
        overshoot: Callable[[Student], float] = (
            (lambda form: self.cost(form).overshoot(spare=True))
            if self.budget.is_set
            else (lambda form: price(self.workshop.untrained(form)) / target)
        )
        # A SIMD kernel takes as long for part of a tile as for all of it.
        timed_here = self.budget.latency is not None and self.budget.target is None
        return widest_within(student, overshoot, step=8 if timed_here else 2)

    def _cost(self, student: Student) -> Cost:
        model = write_graph(self.workshop.untrained(student))
        return Cost(self.workshop.quantizer.rough(model), self.budget)


def _candidate(student: Student, cost: Cost, accuracy: float, *, finalist: bool) -> Candidate:
    return Candidate(
        family=student.family,
        widths=() if student.family == "pruned" else student.widths,
        int8_bytes=cost.flash,
        latency=cost.latency,
        val_accuracy=accuracy,
        finalist=finalist,
    )
